package drain

// backlog is what a job has yet to copy.
type backlog struct {
	// bytes is all of it, and unplaced the part that has no receiver.
	bytes, unplaced int64
	// copies has what each copy lacks.
	copies []int64
}

func (v View) backlog(s *survey) backlog {
	b := backlog{bytes: s.unplaced, unplaced: s.unplaced, copies: make([]int64, 0, len(s.copies)+len(s.line.copies))}
	for _, c := range s.copies {
		b.add(v.left(c))
	}
	for _, c := range s.line.copies {
		b.add(s.line.left(c, v.Now))
	}
	return b
}

func (b *backlog) add(left int64) {
	b.bytes += left
	b.copies = append(b.copies, left)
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
