package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// lookAhead is how many copies of a lane that have yet to begin a step looks at. It is enough for a wave that comes late.
const lookAhead = copyWave * 3 / 2

// line has the copies of a large job that are far from their turn, in their sequence. Steps do not look at
// them, so that a step costs no more for a job of 100,000 partitions than for one of 1,000. The zero value is empty.
type line struct {
	copies []inLineCopy
	// measuredAt is when their sizes were taken.
	measuredAt time.Time
	// ahead counts, for each lane, the copies that steps do look at and that have yet to begin.
	ahead map[lane]int
}

// inLineCopy is a copy as it was when it was put in line.
type inLineCopy struct {
	copying
	// lane is that of its partition's first copy.
	lane       lane
	left, rate int64
}

// lane holds copies that wait for the same thing. Those of one receiver must not hold up another's,
// and those that wait for bytes must not hold up those that need none.
type lane struct {
	to    ids.Node
	empty bool
}

// left is what a copy lacks by now, if producers have kept their rate. Were their writes to show only
// with the next survey, the pace would take them for a setback, and would not put them on top.
func (l *line) left(c inLineCopy, now time.Time) int64 {
	return c.left + int64(float64(c.rate)*now.Sub(l.measuredAt).Seconds())
}

// callUp takes from the line the partitions that steps are now to look at.
func (l *line) callUp() (called []*metadata.Partition) {
	l.copies = slices.DeleteFunc(l.copies, func(c inLineCopy) bool {
		ofTheLastCalled := len(called) > 0 && called[len(called)-1] == c.Partition
		if ofTheLastCalled {
			return true
		}
		if l.ahead[c.lane] >= lookAhead {
			return false
		}
		l.ahead[c.lane]++
		called = append(called, c.Partition)
		return true
	})
	return called
}

// all returns the partitions that are in line.
func (l *line) all() []*metadata.Partition {
	partitions := make([]*metadata.Partition, len(l.copies))
	for i, c := range l.copies {
		partitions[i] = c.Partition
	}
	return slices.Compact(partitions)
}

// lineUp counts the copies that could begin and have not. If the line is empty, it moves there those that are far from their turn.
func (mem *jobMemory) lineUp(v View, ready []copying) {
	l := &mem.line
	mayAdd := len(l.copies) == 0
	l.ahead = map[lane]int{}
	waiting := slices.DeleteFunc(slices.Clone(ready), func(c copying) bool {
		_, granted := mem.grants[c.key()]
		return granted || c.planned || v.copied(c)
	})
	inLine := map[*metadata.Partition]bool{}
	for len(waiting) > 0 {
		copies := ofFirstPartition(waiting)
		waiting = waiting[len(copies):]
		first := copies[0]
		ln := lane{to: first.to, empty: v.left(first) == 0}
		untouched := len(copies) == len(first.Adding())
		if !mayAdd || !untouched || l.ahead[ln] < lookAhead {
			l.ahead[ln]++
			continue
		}
		inLine[first.Partition] = true
		for _, c := range copies {
			l.copies = append(l.copies, inLineCopy{copying: c, lane: ln, left: v.left(c), rate: v.Board.Size(c.Partition).Rate})
		}
	}
	if len(inLine) > 0 {
		l.measuredAt = v.Now
		mem.concerned = slices.DeleteFunc(mem.concerned, func(p *metadata.Partition) bool { return inLine[p] })
		mem.copies = slices.DeleteFunc(mem.copies, func(c copying) bool { return inLine[c.Partition] })
	}
}

func ofFirstPartition(copies []copying) []copying {
	n := 1
	for n < len(copies) && copies[n].Partition == copies[0].Partition {
		n++
	}
	return copies[:n]
}
