package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

// The versions of OffsetCommit that changed its meaning.
const (
	commitWithoutRetention = 5
	commitGroupNotFound    = 9
	commitWithEpoch        = 9
	// CommitByID is the first that gives topics by id.
	CommitByID = 10
)

// Commit answers an OffsetCommit request.
func (m *Machine) Commit(now time.Time, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	if req.Version >= CommitByID {
		for i, t := range req.Topics {
			req.Topics[i].Topic = m.env.TopicName(t.TopicID)
		}
	}
	_, existed := m.groups[req.Group]
	g, refusal := m.committer(now, req)
	stamp := m.env.Stamp()
	var expires time.Time
	if req.Version < commitWithoutRetention && req.RetentionTimeMillis >= 0 {
		expires = time.UnixMilli(stamp.UnixMilli() + min(req.RetentionTimeMillis, maxRetentionMillis))
	}
	resp := CommitAnswer(req, func(topic string, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		id, err := m.checkOffset(place{topic, p.Partition}, fields.Text(p.Metadata), refusal)
		if err != nil {
			return err
		}
		s := spot{g.name, place{topic, p.Partition}}
		g.offsets.commit(s.place, id, commit{
			offset:   ids.Offset(p.Offset),
			epoch:    ids.Epoch(p.LeaderEpoch),
			metadata: fields.Text(p.Metadata),
			at:       stamp,
			expires:  expires,
		})
		m.overrulePending(s)
		return nil
	})
	createdInVain := !existed && g != nil && len(g.offsets.topics) == 0
	if createdInVain {
		delete(m.groups, g.name)
	}
	return resp
}

// checkOffset returns the topic of one offset of a commit, or why that offset is refused. The refusal is that of the whole commit.
func (m *Machine) checkOffset(at place, metadata string, refusal *kerr.Error) (ids.Topic, *kerr.Error) {
	id, partitions := m.env.Topic(at.topic)
	switch {
	case at.partition < 0 || int(at.partition) >= partitions:
		return id, kerr.UnknownTopicOrPartition
	case refusal != nil:
		return id, refusal
	case len(metadata) > maxOffsetMetadata:
		return id, kerr.OffsetMetadataTooLarge
	}
	return id, nil
}

// CommitAnswer answers each partition of an OffsetCommit request with what outcome returns for it.
func CommitAnswer(
	req *kmsg.OffsetCommitRequest, outcome func(topic string, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error,
) *kmsg.OffsetCommitResponse {
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code(outcome(t.Topic, &t.Partitions[i])),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// committer returns the group that a commit is for, and any reason to refuse it. A commit without a generation creates its group.
func (m *Machine) committer(now time.Time, req *kmsg.OffsetCommitRequest) (*group, *kerr.Error) {
	g := m.groups[req.Group]
	switch {
	case g != nil:
		return g, g.admitCommit(now, req)
	case req.Generation < 0:
		return m.create(req.Group)
	case req.Version >= commitGroupNotFound:
		return nil, kerr.GroupIDNotFound
	}
	return nil, kerr.IllegalGeneration
}

// admitCommit returns why a commit must be refused, or else counts it as a heartbeat.
// Anyone may commit without a generation, as long as there are no members to overrule.
func (g *group) admitCommit(now time.Time, req *kmsg.OffsetCommitRequest) *kerr.Error {
	if !g.occupied() && req.Generation < 0 {
		return nil
	}
	if g.consumers != nil {
		var partitions []ids.Partition
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				partitions = g.appendKnown(partitions, place{t.Topic, p.Partition})
			}
		}
		from := consumer.Committer{MemberID: req.MemberID, Epoch: req.Generation, ClassicOnly: req.Version < commitWithEpoch}
		return g.consumers.AdmitCommit(from, partitions)
	}
	mem, err := g.memberInGeneration(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case g.phase == completing:
		return kerr.RebalanceInProgress
	}
	mem.heard(now)
	return nil
}

// appendKnown leaves out a partition that does not exist, whose commit is refused by itself.
func (g *group) appendKnown(partitions []ids.Partition, at place) []ids.Partition {
	id, count := g.env.Topic(at.topic)
	if at.partition < 0 || int(at.partition) >= count {
		return partitions
	}
	return append(partitions, ids.Partition{Topic: id, Index: at.partition})
}

// DeleteOffsets answers an OffsetDelete request.
func (m *Machine) DeleteOffsets(req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	g := m.groups[req.Group]
	switch {
	case req.Group == "":
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.InvalidGroupID.Code}
	case g == nil:
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupIDNotFound.Code}
	case g.opaque():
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
				s := spot{g.name, place{t.Topic, p.Partition}}
				g.offsets.drop(s.place)
				m.overrulePending(s)
			}
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
