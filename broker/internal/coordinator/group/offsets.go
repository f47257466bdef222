package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

// The versions of OffsetCommit that changed its meaning.
const (
	commitWithoutRetention = 5
	commitGroupNotFound    = 9
)

// topicOffsets is what a group has committed for one topic: never nothing.
type topicOffsets struct {
	id         ids.Topic // a later topic of the same name does not inherit them
	partitions map[int32]commit
}

type commit struct {
	offset   ids.Offset
	epoch    ids.Epoch
	metadata string
	at       time.Time
	expires  time.Time // zero unless the client asked for a retention of its own
}

// Commit answers an OffsetCommit request.
func (m *Machine) Commit(now time.Time, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	_, existed := m.groups[req.Group]
	g, refusal := m.committer(now, req)
	stamp := m.env.Stamp()
	var expires time.Time
	if req.Version < commitWithoutRetention && req.RetentionTimeMillis >= 0 {
		expires = time.UnixMilli(stamp.UnixMilli() + min(req.RetentionTimeMillis, maxRetentionMillis))
	}
	resp := CommitAnswer(req, func(topic string, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		id, partitions := m.env.Topic(topic)
		switch {
		case p.Partition < 0 || int(p.Partition) >= partitions:
			return kerr.UnknownTopicOrPartition
		case refusal != nil:
			return refusal
		case len(text(p.Metadata)) > maxOffsetMetadata:
			return kerr.OffsetMetadataTooLarge
		}
		if old := g.topics[topic]; old != nil && old.id != id {
			m.dropTopic(g, topic)
		}
		c := commit{ids.Offset(p.Offset), ids.Epoch(p.LeaderEpoch), text(p.Metadata), stamp, expires}
		m.remember(g, place{topic, p.Partition})
		g.setOffset(topic, id, p.Partition, c)
		m.records = append(m.records, offsetRecord(g.name, topic, id, p.Partition, c))
		return nil
	})
	if !existed && g != nil && len(g.topics) == 0 {
		delete(m.groups, g.name)
	}
	return resp
}

// CommitAnswer answers each partition of an OffsetCommit request with what outcome returns for it.
func CommitAnswer(
	req *kmsg.OffsetCommitRequest, outcome func(topic string, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error,
) *kmsg.OffsetCommitResponse {
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code(outcome(t.Topic, &t.Partitions[i])),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// committer returns the group if the sender may commit to it. Without a
// generation that is anyone, as long as there are no members to overrule.
func (m *Machine) committer(now time.Time, req *kmsg.OffsetCommitRequest) (*group, *kerr.Error) {
	g := m.groups[req.Group]
	switch {
	case g == nil && req.Generation < 0:
		return m.create(req.Group)
	case g == nil && req.Version >= commitGroupNotFound:
		return nil, kerr.GroupIDNotFound
	case g == nil:
		return nil, kerr.IllegalGeneration
	case g.phase == empty && req.Generation < 0:
		return g, nil
	}
	mem, err := g.memberInGeneration(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return nil, err
	case g.phase == completing:
		return nil, kerr.RebalanceInProgress
	}
	mem.heard(now)
	return g, nil
}

// Fetch answers for one group of an OffsetFetch request. Nil topics ask for all.
func (m *Machine) Fetch(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	return fetch(req, m.visible(m.latestOffsets(req.Group)))
}

// FetchStored is Fetch from what is committed to the log.
func (m *Machine) FetchStored(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	return fetch(req, m.visible(m.storedOffsets(req.Group)))
}

func fetch(req kmsg.OffsetFetchRequestGroup, topics map[string]*topicOffsets) kmsg.OffsetFetchResponseGroup {
	if req.Topics == nil {
		for _, name := range slices.Sorted(maps.Keys(topics)) {
			req.Topics = append(req.Topics, kmsg.OffsetFetchRequestGroupTopic{
				Topic: name, Partitions: slices.Sorted(maps.Keys(topics[name].partitions)),
			})
		}
	}
	resp := NoOffsets(req, nil)
	for _, t := range resp.Topics {
		stored := topics[t.Topic]
		if stored == nil {
			continue
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if c, ok := stored.partitions[p.Partition]; ok {
				p.Offset, p.LeaderEpoch, p.Metadata = int64(c.offset), int32(c.epoch), new(c.metadata)
			}
		}
	}
	return resp
}

// NoOffsets answers for one group of an OffsetFetch request that nothing is
// committed, or with err. Version 1 has no place for that but the partitions.
func NoOffsets(req kmsg.OffsetFetchRequestGroup, err *kerr.Error) kmsg.OffsetFetchResponseGroup {
	resp := kmsg.OffsetFetchResponseGroup{Group: req.Group, ErrorCode: code(err)}
	for _, t := range req.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: index, Offset: int64(ids.NoOffset), LeaderEpoch: int32(ids.NoEpoch),
				Metadata: new(""), ErrorCode: code(err),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// DeleteOffsets answers an OffsetDelete request.
func (m *Machine) DeleteOffsets(req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	g := m.groups[req.Group]
	switch {
	case req.Group == "":
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.InvalidGroupID.Code}
	case g == nil:
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupIDNotFound.Code}
	case g.phase != empty && g.protocolType != consumerProtocol:
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.NonEmptyGroup.Code}
	}
	resp := kmsg.NewPtrOffsetDeleteResponse()
	subscribed := g.subscriptions()
	for _, t := range req.Topics {
		_, partitions := m.env.Topic(t.Topic)
		topic := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			var err *kerr.Error
			switch {
			case p.Partition < 0 || int(p.Partition) >= partitions:
				err = kerr.UnknownTopicOrPartition
			case subscribed(t.Topic):
				err = kerr.GroupSubscribedToTopic
			default:
				m.dropOffset(g, t.Topic, p.Partition)
			}
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (g *group) setOffset(topic string, id ids.Topic, partition int32, c commit) {
	t := g.topics[topic]
	if t == nil || t.id != id {
		t = &topicOffsets{id: id, partitions: map[int32]commit{}}
		g.topics[topic] = t
	}
	t.partitions[partition] = c
}

func (g *group) removeOffset(topic string, partition int32) {
	t := g.topics[topic]
	if t == nil {
		return
	}
	delete(t.partitions, partition)
	if len(t.partitions) == 0 {
		delete(g.topics, topic)
	}
}

func (m *Machine) dropOffset(g *group, topic string, partition int32) {
	t := g.topics[topic]
	if t == nil {
		return
	}
	if _, exists := t.partitions[partition]; exists {
		m.remember(g, place{topic, partition})
		g.removeOffset(topic, partition)
		m.records = append(m.records, offsetTombstone(g.name, topic, partition))
	}
}

func (m *Machine) dropTopic(g *group, topic string) {
	for _, partition := range slices.Sorted(maps.Keys(g.topics[topic].partitions)) {
		m.dropOffset(g, topic, partition)
	}
}
