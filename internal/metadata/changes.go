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
		for was, is := range changedTopics(old.Topics, s.Topics) {
			for i, p := range is.Partitions {
				same := i < len(was.Partitions) && was.Partitions[i] == p && was.Config == is.Config
				if !same && !yield(p.ID) {
					return
				}
			}
			deleted := was.Partitions[min(len(is.Partitions), len(was.Partitions)):]
			for _, p := range deleted {
				if !yield(p.ID) {
					return
				}
			}
		}
	}
}

// changedTopics merges two lists that are sorted by id, and yields each topic that differs
// as it was and as it is. An empty topic stands in for the side on which there is none.
func changedTopics(before, after []*Topic) iter.Seq2[*Topic, *Topic] {
	return func(yield func(was, is *Topic) bool) {
		none := &Topic{}
		for len(before) > 0 || len(after) > 0 {
			// This is negative if the next topic is only in before, and positive if it is only in after.
			var side int
			switch {
			case len(before) == 0:
				side = 1
			case len(after) == 0:
				side = -1
			case before[0] != after[0]:
				side = bytes.Compare(before[0].ID[:], after[0].ID[:])
			}
			was, is := none, none
			if side <= 0 {
				was = before[0]
				before = before[1:]
			}
			if side >= 0 {
				is = after[0]
				after = after[1:]
			}
			if was != is && !yield(was, is) {
				return
			}
		}
	}
}
