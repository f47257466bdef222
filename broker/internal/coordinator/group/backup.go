package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/ids"
)

// Saved is one committed offset, as a backup keeps it.
type Saved struct {
	Group     string
	Partition ids.Partition
	Offset    ids.Offset
	Metadata  string
}

// Save returns every offset that has taken effect. Those that are pending in a transaction have not.
func (m *Machine) Save() []Saved {
	var saved []Saved
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		topics := m.groups[name].offsets.topics
		for _, topic := range slices.Sorted(maps.Keys(topics)) {
			t := topics[topic]
			for _, index := range slices.Sorted(maps.Keys(t.partitions)) {
				c := t.partitions[index]
				id := ids.Partition{Topic: t.id, Index: index}
				saved = append(saved, Saved{Group: name, Partition: id, Offset: c.offset, Metadata: c.metadata})
			}
		}
	}
	return saved
}

// Restore commits saved offsets, except where a group has committed its own. They lose their epochs, since restored batches
// get new ones, and their age, or those of an old backup would expire before their consumers were back.
func (m *Machine) Restore(saved []Saved) *kerr.Error {
	for _, s := range saved {
		at := place{m.env.TopicName(s.Partition.Topic), s.Partition.Index}
		if _, err := m.checkOffset(at, s.Metadata, nil); err != nil {
			return err
		}
		g := m.groups[s.Group]
		if g == nil {
			var err *kerr.Error
			g, err = m.create(s.Group)
			if err != nil {
				return err
			}
		}
		if _, topic, has := g.offsets.topics.get(at); !has || topic != s.Partition.Topic {
			g.offsets.commit(at, s.Partition.Topic, commit{offset: s.Offset, epoch: ids.NoEpoch, metadata: s.Metadata, at: m.env.Stamp()})
		}
	}
	return nil
}
