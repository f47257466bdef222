package drain

// backlog is the bytes that a job has yet to copy.
func (v View) backlog(s *survey) int64 {
	total := s.unplaced
	for _, c := range s.copies {
		total += v.left(c)
	}
	return total
}

// left is the bytes that a copy lacks: as its receiver last heard from the
// source, or else by the two sizes.
func (v View) left(c copying) int64 {
	receiver := v.Board.Node(c.to)
	left := max(v.Board.Size(c.Partition).Bytes-receiver.Holds(c.ID), 0)
	progress, ordered := receiver.Copy(c.ID)
	if ordered && progress.Left >= 0 {
		left = progress.Left
	}
	// A chunk that is on its way counts as far as it has come, but for its last byte.
	return max(left-progress.Arriving, min(left, 1))
}

// copied reports whether a receiver says that it has all of the history.
func (v View) copied(c copying) bool {
	progress, ok := v.Board.Node(c.to).Copy(c.ID)
	return ok && progress.Left == 0
}
