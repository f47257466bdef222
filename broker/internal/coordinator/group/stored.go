package group

import (
	"maps"

	"github.com/ebb/ebb/internal/ids"
)

// A Machine runs ahead of its log. So that it can say what the log holds while a
// write is under way, or fails, it keeps what each changed offset was before.

// place is one partition of a topic.
type place struct {
	topic     string
	partition int32
}

// former is an offset as it was before a change.
type former struct {
	existed bool
	topic   ids.Topic
	commit  commit
}

// formers holds, by group, each offset as it was before the first of some changes.
type formers map[string]map[place]former

// remember must come before every change to an offset, except in a replay.
func (m *Machine) remember(g *group, at place) {
	if m.unflushed[g.name] == nil {
		m.unflushed[g.name] = map[place]former{}
	}
	if _, known := m.unflushed[g.name][at]; known {
		return
	}
	var was former
	if t := g.topics[at.topic]; t != nil {
		was.topic = t.id
		was.commit, was.existed = t.partitions[at.partition]
	}
	m.unflushed[g.name][at] = was
}

// Stored says that the records of the last Flush are committed. It must come before the next Flush.
func (m *Machine) Stored() { clear(m.flushed) }

// OffsetsStored reports whether the log has every change to a group's offsets.
func (m *Machine) OffsetsStored(name string) bool {
	return len(m.flushed[name])+len(m.unflushed[name]) == 0
}

// latestOffsets returns a group's offsets by topic. The caller must not change them.
func (m *Machine) latestOffsets(name string) map[string]*topicOffsets {
	if g := m.groups[name]; g != nil {
		return g.topics
	}
	return nil
}

// storedOffsets is latestOffsets without the changes that are not committed.
func (m *Machine) storedOffsets(name string) map[string]*topicOffsets {
	latest := m.latestOffsets(name)
	if m.OffsetsStored(name) {
		return latest
	}
	undone := &group{topics: map[string]*topicOffsets{}}
	for topic, t := range latest {
		undone.topics[topic] = &topicOffsets{id: t.id, partitions: maps.Clone(t.partitions)}
	}
	for _, changes := range []map[place]former{m.unflushed[name], m.flushed[name]} {
		for at := range changes {
			undone.removeOffset(at.topic, at.partition)
		}
		for at, was := range changes {
			if was.existed {
				undone.setOffset(at.topic, was.topic, at.partition, was.commit)
			}
		}
	}
	return undone.topics
}

// visible leaves out the offsets of topics that the metadata does not have.
func (m *Machine) visible(topics map[string]*topicOffsets) map[string]*topicOffsets {
	shown := maps.Clone(topics)
	maps.DeleteFunc(shown, func(name string, t *topicOffsets) bool {
		id, _ := m.env.Topic(name)
		return id != t.id
	})
	return shown
}
