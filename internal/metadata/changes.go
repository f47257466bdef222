package metadata

import (
	"bytes"
	"iter"

	"github.com/ebb/ebb/internal/ids"
)

// Changes yields the partitions that were added, changed or deleted since an
// earlier state, and those whose topic has other settings now. A nil old
// yields all. The cost does not depend on the topics that were left alone.
func (s *State) Changes(old *State) iter.Seq[ids.Partition] {
	if old == nil {
		old = &State{}
	}
	return func(yield func(ids.Partition) bool) {
		before, after := old.Topics, s.Topics
		for len(before) > 0 || len(after) > 0 {
			was, is := &Topic{}, &Topic{}
			var order int
			switch {
			case len(before) == 0:
				order = 1
			case len(after) == 0:
				order = -1
			case before[0] != after[0]:
				order = bytes.Compare(before[0].ID[:], after[0].ID[:])
			default:
				before, after = before[1:], after[1:]
				continue
			}
			if order <= 0 {
				was, before = before[0], before[1:]
			}
			if order >= 0 {
				is, after = after[0], after[1:]
			}
			for i, p := range is.Partitions {
				same := i < len(was.Partitions) && was.Partitions[i] == p && was.Config == is.Config
				if !same && !yield(p.ID) {
					return
				}
			}
			for _, p := range was.Partitions[min(len(is.Partitions), len(was.Partitions)):] {
				if !yield(p.ID) {
					return
				}
			}
		}
	}
}
