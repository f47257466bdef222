package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

// AdmitFetch returns why the member that an OffsetFetch request names may not ask, or nil. Only the consumer protocol checks that.
func (m *Machine) AdmitFetch(req kmsg.OffsetFetchRequestGroup) *kerr.Error {
	g := m.ofConsumers(req.Group)
	if g == nil || fields.Text(req.MemberID) == "" {
		return nil
	}
	return g.consumers.AdmitFetch(consumer.Committer{MemberID: *req.MemberID, Epoch: req.MemberEpoch})
}

// Fetch answers for one group of an OffsetFetch request. Nil topics ask for all.
func (m *Machine) Fetch(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	return m.latestOffsets(req.Group).visible(m.env).fetch(req)
}

// FetchStored is Fetch from what is committed to the log.
func (m *Machine) FetchStored(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	stored := m.out.undo.revert(req.Group, m.latestOffsets(req.Group))
	return stored.visible(m.env).fetch(req)
}

// ListPending adds, to an answer about all of a group's offsets, the partitions whose first offset is pending.
func (m *Machine) ListPending(resp *kmsg.OffsetFetchResponseGroup) {
	listed := map[place]bool{}
	topicAt := map[string]int{}
	for i, t := range resp.Topics {
		topicAt[t.Topic] = i
		for _, p := range t.Partitions {
			listed[place{t.Topic, p.Partition}] = true
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(m.pending.byGroup[resp.Group]), place.compare) {
		if listed[at] {
			continue
		}
		if _, known := topicAt[at.topic]; !known {
			topicAt[at.topic] = len(resp.Topics)
			resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: at.topic})
		}
		t := &resp.Topics[topicAt[at.topic]]
		t.Partitions = append(t.Partitions, noOffset(at.partition, nil))
	}
}

// Withhold refuses, in an answer of Fetch or FetchStored, the offsets that a transaction is about to change.
// A consumer that took them would repeat the work of that transaction.
func (m *Machine) Withhold(resp *kmsg.OffsetFetchResponseGroup, stored bool) {
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			s := spot{resp.Group, place{t.Topic, p.Partition}}
			if len(m.pending.at(s)) > 0 || stored && m.out.undo.marked(s) {
				t.Partitions[i] = noOffset(p.Partition, kerr.UnstableOffsetCommit)
			}
		}
	}
}

// OffsetsStored reports whether the log has every change to a group's offsets.
func (m *Machine) OffsetsStored(name string) bool { return !m.out.undo.has(name) }

// latestOffsets returns a group's offsets, or nil if there is no such group. The caller must not change them.
func (m *Machine) latestOffsets(name string) offsetTable {
	if g := m.groups[name]; g != nil {
		return g.offsets.topics
	}
	return nil
}

func (table offsetTable) fetch(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	if req.Topics == nil {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestGroupTopic{
				Topic: name, Partitions: slices.Sorted(maps.Keys(table[name].partitions)),
			})
		}
	}
	resp := NoOffsets(req, nil)
	for _, t := range resp.Topics {
		committed := table[t.Topic]
		if committed == nil {
			continue
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if c, ok := committed.partitions[p.Partition]; ok {
				p.Offset = int64(c.offset)
				p.LeaderEpoch = int32(c.epoch)
				p.Metadata = new(c.metadata)
			}
		}
	}
	return resp
}

// NoOffsets is the answer for one group of an OffsetFetch request if nothing is committed, or if err
// is not nil. It repeats the error in each partition, because version 1 has no other place for one.
func NoOffsets(req kmsg.OffsetFetchRequestGroup, err *kerr.Error) kmsg.OffsetFetchResponseGroup {
	resp := kmsg.OffsetFetchResponseGroup{Group: req.Group, ErrorCode: code(err)}
	for _, t := range req.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			topic.Partitions = append(topic.Partitions, noOffset(index, err))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func noOffset(index int32, err *kerr.Error) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{
		Partition:   index,
		Offset:      int64(ids.NoOffset),
		LeaderEpoch: int32(ids.NoEpoch),
		Metadata:    new(""),
		ErrorCode:   code(err),
	}
}
