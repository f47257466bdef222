package record

// Budget says how many whole batches go into the answer to a read.
//
// The limit on bytes binds only once the answer holds a record. A consumer could otherwise never
// pass a large batch, and some clients stall if they get only batches that compaction has emptied.
type Budget struct {
	// Left is how many more bytes the answer may take. It can be negative.
	Left      int
	HasRecord bool
}

// Fits reports whether the answer can take a batch.
func (u *Budget) Fits(b Batch) bool { return !u.HasRecord || len(b) <= u.Left }

// Spend counts a batch that the answer has taken.
func (u *Budget) Spend(b Batch) {
	u.Left -= len(b)
	u.HasRecord = u.HasRecord || b.Count() > 0
}
