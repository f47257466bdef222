package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// place is one partition of a topic.
type place struct {
	topic     string
	partition int32
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.topic, other.topic), cmp.Compare(p.partition, other.partition))
}

// commit is what a group has committed for one place.
type commit struct {
	offset   ids.Offset
	epoch    ids.Epoch
	metadata string
	at       time.Time
	expires  time.Time // It is zero unless the client asked for a retention of its own.
}

// topicOffsets is what a group has committed for one topic. It is never empty.
type topicOffsets struct {
	id         ids.Topic // A later topic of the same name does not inherit them.
	partitions map[int32]commit
}

// offsetTable holds a group's commits by the name of their topic. Its methods leave no records.
type offsetTable map[string]*topicOffsets

func (table offsetTable) get(at place) (_ commit, topic ids.Topic, ok bool) {
	t := table[at.topic]
	if t == nil {
		return commit{}, ids.Topic{}, false
	}
	c, ok := t.partitions[at.partition]
	return c, t.id, ok
}

// set also forgets the commits of an earlier topic of the same name.
func (table offsetTable) set(at place, topic ids.Topic, c commit) {
	t := table[at.topic]
	if t == nil || t.id != topic {
		t = &topicOffsets{id: topic, partitions: map[int32]commit{}}
		table[at.topic] = t
	}
	t.partitions[at.partition] = c
}

func (table offsetTable) remove(at place) {
	t := table[at.topic]
	if t == nil {
		return
	}
	delete(t.partitions, at.partition)
	if len(t.partitions) == 0 {
		delete(table, at.topic)
	}
}

// clone returns a table that shares nothing with this one.
func (table offsetTable) clone() offsetTable {
	clone := offsetTable{}
	for name, t := range table {
		clone[name] = &topicOffsets{id: t.id, partitions: maps.Clone(t.partitions)}
	}
	return clone
}

// visible leaves out the offsets of topics that the metadata does not have.
func (table offsetTable) visible(env Env) offsetTable {
	shown := maps.Clone(table)
	maps.DeleteFunc(shown, func(name string, t *topicOffsets) bool {
		id, _ := env.Topic(name)
		return id != t.id
	})
	return shown
}

// offsets are one group's commits. Each change through its methods leaves a record, and
// a way to undo it until that record is committed. Only a replay changes topics directly.
type offsets struct {
	out    *outbox
	group  string
	topics offsetTable
}

func (o *offsets) commit(at place, topic ids.Topic, c commit) {
	if old := o.topics[at.topic]; old != nil && old.id != topic {
		o.dropTopic(at.topic)
	}
	o.out.undo.remember(o.group, o.topics, at)
	o.topics.set(at, topic, c)
	o.out.records = append(o.out.records, offsetRecord(o.group, at, topic, c))
}

func (o *offsets) drop(at place) {
	if _, _, exists := o.topics.get(at); !exists {
		return
	}
	o.out.undo.remember(o.group, o.topics, at)
	o.topics.remove(at)
	o.out.records = append(o.out.records, offsetTombstone(o.group, at))
}

func (o *offsets) dropTopic(name string) {
	for _, partition := range slices.Sorted(maps.Keys(o.topics[name].partitions)) {
		o.drop(place{name, partition})
	}
}

func (o *offsets) dropAll() {
	for _, name := range slices.Sorted(maps.Keys(o.topics)) {
		o.dropTopic(name)
	}
}
