package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// A client that outlives a topic's deletion takes the next topic of that name
// for the same one. This file keeps what lets such a client go on.

// maxFormer bounds State.Former.
const maxFormer = 1000

// Former is a deleted topic whose name has not been used again.
type Former struct {
	Name string `json:"name"`
	// Epoch is the highest leader epoch that clients were shown.
	Epoch ids.Epoch `json:"epoch"`
}

// Heritage is what a topic owes to a deleted one of the same name.
type Heritage struct {
	// Recreated says that a producer may carry on the sequence of the deleted topic.
	Recreated bool `json:"recreated,omitempty"`
	// EpochShift is added to every leader epoch that Kafka clients see. They ignore
	// an epoch that goes back, and one that rises has them check their position.
	EpochShift ids.Epoch `json:"epoch_shift,omitempty"`
}

// HeritageOf returns the heritage of a topic that is about to be created. The
// proposer puts it in the command, so that nodes agree even if they remember different names.
func (s *State) HeritageOf(name string) Heritage {
	i := slices.IndexFunc(s.Former, func(f Former) bool { return f.Name == name })
	if i < 0 || !s.Level.Has(release.RecreatedTopics) {
		return Heritage{}
	}
	return Heritage{Recreated: true, EpochShift: s.Former[i].Epoch + 1}
}

func (x *tx) rememberTopic(t *Topic) {
	former := Former{Name: t.Name}
	for _, p := range t.Partitions {
		former.Epoch = max(former.Epoch, p.Epoch+t.Heritage.EpochShift)
	}
	x.Former = appendLatest(x.Former, former, maxFormer)
}

func (x *tx) forgetFormer(name string) {
	x.Former = slices.DeleteFunc(slices.Clone(x.Former), func(f Former) bool { return f.Name == name })
}
