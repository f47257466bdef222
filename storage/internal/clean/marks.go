// Package clean keeps track of how far a log was compacted, and when. It does no I/O and has no clock.
package clean

import (
	"math"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
)

// maxMarks keeps a log's head small. With fewer marks than passes, tombstones
// stay somewhat longer than they must, never shorter.
const maxMarks = 12

// Upto is the offset below which a log has been compacted.
func Upto(c catalog.Cleaning) ids.Offset { return UptoAt(c, math.MaxInt64) }

// UptoAt is the offset below which a log had been compacted at a time.
func UptoAt(c catalog.Cleaning, ms int64) ids.Offset {
	var offset ids.Offset
	for _, m := range c.Marks {
		if m.Time <= ms {
			offset = m.Offset
		}
	}
	return offset
}

// Mark returns marks with a pass that ended at offset. They are spread over
// the last retention milliseconds, because older times make no difference.
func Mark(marks []catalog.Mark, offset ids.Offset, ms, retention int64) []catalog.Mark {
	if n := len(marks); n > 0 && marks[n-1].Offset >= offset {
		return marks
	}
	marks = append(slices.Clone(marks), catalog.Mark{Offset: offset, Time: ms})
	for len(marks) > 1 && marks[1].Time <= ms-retention {
		marks = marks[1:]
	}
	if len(marks) <= maxMarks {
		return marks
	}
	// The mark whose neighbours are closest in time says the least.
	gap := func(i int) int64 { return marks[i+1].Time - marks[i-1].Time }
	best := 1
	for i := 2; i < len(marks)-1; i++ {
		if gap(i) < gap(best) {
			best = i
		}
	}
	return slices.Delete(marks, best, best+1)
}
