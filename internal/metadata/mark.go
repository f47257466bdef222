package metadata

import (
	"maps"

	"github.com/ebb/ebb/internal/ids"
)

// Mark says how far a node's disk has come. It rises at each start, and while
// the disk takes writes. See package custody.
type Mark uint64

// Marks holds the latest mark of each disk. A disk that has been replaced keeps
// its mark, since an old copy of it may turn up at any time.
type Marks map[ids.Disk]Mark

func (x *tx) mark(reached Marks) {
	marks := Marks{}
	maps.Copy(marks, x.Marks)
	for disk, mark := range reached {
		marks[disk] = max(marks[disk], mark)
	}
	x.Marks = marks
}
