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

// Mark returns marks with a pass that ended at offset.
func Mark(marks []catalog.Mark, offset ids.Offset, ms int64) []catalog.Mark {
	if n := len(marks); n > 0 && marks[n-1].Offset >= offset {
		return marks
	}
	marks = append(slices.Clone(marks), catalog.Mark{Offset: offset, Time: ms})
	if len(marks) <= maxMarks {
		return marks
	}
	// Drop the mark that leaves the smallest gap for its age. Old marks then
	// lie far apart, and a tombstone's extra stay is in proportion to its due.
	cost := func(i int) float64 {
		return float64(marks[i+1].Time-marks[i-1].Time) / float64(max(ms-marks[i+1].Time, 0)+1)
	}
	best := 1
	for i := 2; i < len(marks)-1; i++ {
		if cost(i) < cost(best) {
			best = i
		}
	}
	return slices.Delete(marks, best, best+1)
}
