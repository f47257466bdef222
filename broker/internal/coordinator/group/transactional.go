package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// An offset that is committed in a transaction is pending until its marker. It has a record of its own kind, which the marker
// replaces with an ordinary one or deletes. So the offsets topic holds no transactions itself, and every write to it can be repeated.
//
// Of two commits of one place the one that came later wins, whichever marker comes first. So a commit that takes effect drops
// those that were pending before it.

const (
	// maxPending bounds the pending offsets of one partition of the offsets topic.
	maxPending = 500_000
	// guardHolds is how long a commit may take from Guard to CommitPending. Markers are remembered for as long, and
	// until the next sweep. That takes one entry for each producer.
	guardHolds = time.Minute
	// PendingByID is the version of TxnOffsetCommit that gives topics by id, and knows GROUP_ID_NOT_FOUND and STALE_MEMBER_EPOCH.
	PendingByID = 6
)

// dropPending ends some of a spot's pending offsets.
func (m *Machine) dropPending(s spot, which []pending) {
	for _, p := range slices.Clone(which) {
		m.pending.remove(s, p.producer)
		m.out.records = append(m.out.records, pendingTombstone(s, p.producer))
	}
}

// overrulePending ends all of a spot's pending offsets. Until that is stored, the log may yet commit one of them.
func (m *Machine) overrulePending(s spot) {
	overruled := m.pending.at(s)
	if len(overruled) == 0 {
		return
	}
	m.out.undo.remember(s.group, m.latestOffsets(s.group), s.place)
	m.out.undo.noteMarked(s)
	m.dropPending(s, overruled)
}

// dropAllPending ends those of a group.
func (m *Machine) dropAllPending(group string) {
	for _, at := range slices.SortedFunc(maps.Keys(m.pending.byGroup[group]), place.compare) {
		m.overrulePending(spot{group, at})
	}
}

// Guard is taken before a transaction's coordinator is asked about a commit. With it the Machine can tell that it has missed no marker since.
type Guard struct {
	epoch ids.Epoch
	at    time.Time
}

// mark is the latest marker of a producer.
type mark struct {
	serial record.Serial
	at     time.Time
}

// Guard returns one for CommitPending.
func (m *Machine) Guard(now time.Time) Guard { return Guard{epoch: m.epoch, at: now} }

// CommitPending answers a TxnOffsetCommit request that the coordinator has admitted to the transaction with this serial.
func (m *Machine) CommitPending(
	now time.Time, req *kmsg.TxnOffsetCommitRequest, guard Guard, admitted record.Serial,
) *kmsg.TxnOffsetCommitResponse {
	if req.Version >= PendingByID {
		for i, t := range req.Topics {
			req.Topics[i].Topic = m.env.TopicName(t.TopicID)
		}
	}
	refusal := m.admitPending(now, req, guard, admitted)
	stamp := m.env.Stamp()
	return PendingAnswer(req, func(topic string, p *kmsg.TxnOffsetCommitRequestTopicPartition) *kerr.Error {
		s := spot{req.Group, place{topic, p.Partition}}
		id, err := m.checkOffset(s.place, fields.Text(p.Metadata), refusal)
		switch {
		case err != nil:
			return err
		case m.pending.count >= maxPending:
			return kerr.InvalidCommitOffsetSize
		}
		c := commit{offset: ids.Offset(p.Offset), epoch: ids.Epoch(p.LeaderEpoch), metadata: fields.Text(p.Metadata), at: stamp}
		entry := pending{producer: req.ProducerID, epoch: req.ProducerEpoch, serial: admitted, topic: id, commit: c}
		m.pending.put(s, entry)
		m.out.records = append(m.out.records, pendingRecord(s, entry))
		return nil
	})
}

// admitPending returns why a commit must be refused. It checks the member and the generation only if they are given, and lets a commit
// pass during a rebalance: Java and sarama take REBALANCE_IN_PROGRESS for fatal here. A commit without a generation creates its group.
func (m *Machine) admitPending(now time.Time, req *kmsg.TxnOffsetCommitRequest, guard Guard, admitted record.Serial) *kerr.Error {
	g := m.groups[req.Group]
	var err *kerr.Error
	switch {
	case guard.epoch != m.epoch || now.Sub(guard.at) >= guardHolds:
		err = kerr.CoordinatorNotAvailable
	case !admitted.After(m.marks[req.ProducerID].serial):
		err = kerr.InvalidTxnState
	case g == nil && req.Generation >= 0:
		err = kerr.GroupIDNotFound
	case g == nil:
		_, err = m.create(req.Group)
	case req.Generation >= 0 || req.MemberID != "" || req.InstanceID != nil:
		err = g.admitPendingOfMember(req)
	}
	tooNew := err == kerr.GroupIDNotFound || err == kerr.StaleMemberEpoch
	if tooNew && req.Version < PendingByID {
		return kerr.IllegalGeneration
	}
	return err
}

func (g *group) admitPendingOfMember(req *kmsg.TxnOffsetCommitRequest) *kerr.Error {
	if g.consumers == nil {
		_, err := g.memberInGeneration(req.MemberID, req.InstanceID, req.Generation)
		return err
	}
	var partitions []ids.Partition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			partitions = g.appendKnown(partitions, place{t.Topic, p.Partition})
		}
	}
	return g.consumers.AdmitCommit(consumer.Committer{MemberID: req.MemberID, Epoch: req.Generation}, partitions)
}

// PendingAnswer answers each partition of a TxnOffsetCommit request with what outcome returns for it.
func PendingAnswer(
	req *kmsg.TxnOffsetCommitRequest, outcome func(topic string, p *kmsg.TxnOffsetCommitRequestTopicPartition) *kerr.Error,
) *kmsg.TxnOffsetCommitResponse {
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, t := range req.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code(outcome(t.Topic, &t.Partitions[i])),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// Mark ends a producer's pending offsets. A marker that comes late leaves those of a later transaction alone.
func (m *Machine) Mark(now time.Time, marker record.Marker) {
	byOperator := marker.Serial == record.Serial{}
	if marker.Serial.After(m.marks[marker.Producer].serial) {
		m.marks[marker.Producer] = mark{serial: marker.Serial, at: now}
	}
	for _, s := range slices.SortedFunc(maps.Keys(m.pending.byProducer[marker.Producer]), spot.compare) {
		i := m.pending.find(s, marker.Producer)
		p := m.pending.at(s)[i]
		if p.serial.After(marker.Serial) && !byOperator || p.epoch > marker.Epoch {
			continue
		}
		if !marker.Commit || p.precedes(marker) {
			m.dropPending(s, []pending{p})
			continue
		}
		if id, _ := m.env.Topic(s.topic); id == p.topic || !m.env.Deleted(p.topic) {
			m.replayed(s.group).offsets.commit(s.place, p.topic, p.commit)
			m.out.undo.noteMarked(s)
		}
		m.dropPending(s, m.pending.at(s)[:i+1])
	}
}

// precedes reports whether an offset is known to be of an earlier transaction than a marker. Its own marker was then lost.
func (p pending) precedes(marker record.Marker) bool {
	sameTenure := p.serial.Coordinator == marker.Serial.Coordinator
	return p.epoch < marker.Epoch-1 || sameTenure && marker.Serial.After(p.serial)
}

func (m *Machine) forgetOldMarks(now time.Time) {
	maps.DeleteFunc(m.marks, func(_ int64, mk mark) bool { return now.Sub(mk.at) >= guardHolds })
}

// Pending lists the transactions that have offsets pending, by producer. They have no offset in the log, so First is 0.
func (m *Machine) Pending() []logstate.Open {
	var open []logstate.Open
	for _, producer := range slices.Sorted(maps.Keys(m.pending.byProducer)) {
		o := logstate.Open{Producer: producer, Began: m.env.Stamp().UnixMilli()}
		for s := range m.pending.byProducer[producer] {
			p := m.pending.at(s)[m.pending.find(s, producer)]
			o.Epoch = max(o.Epoch, p.epoch)
			o.Began = min(o.Began, p.commit.at.UnixMilli())
		}
		open = append(open, o)
	}
	return open
}
