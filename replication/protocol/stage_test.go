package protocol

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

var errRange = errors.New("out of range")

// memoryLog syncs when it is told to.
type memoryLog struct {
	bounds    logstate.Bounds
	epochs    logstate.Epochs
	batches   []record.Batch
	producers logstate.Producers
	damaged   bool
}

func (l *memoryLog) Bounds() logstate.Bounds { return l.bounds }
func (l *memoryLog) Epochs() logstate.Epochs { return l.epochs }
func (l *memoryLog) Damaged() bool           { return l.damaged }

func (l *memoryLog) CheckProducer(b record.Batch) (logstate.Duplicate, error) {
	return l.producers.Check(b)
}

func (l *memoryLog) Checkpoint() logstate.Checkpoint {
	c := logstate.Checkpoint{Start: l.bounds.Start, Purged: l.bounds.Purged, Epochs: l.epochs.Below(l.bounds.Start)}
	c.ProducersAt, c.Producers = l.producers.Snapshot()
	return c
}

func (l *memoryLog) Append(c logstate.Chunk) error {
	for b := range slices.Clone(c.Batches).All() {
		l.batches = append(l.batches, b)
		l.producers.Append(b)
	}
	l.bounds.End, l.epochs = c.Next, l.epochs.Extend(c.Epochs)
	return nil
}

func (l *memoryLog) Commit(hw ids.Offset) {
	l.bounds.Committed = max(l.bounds.Committed, min(hw, l.bounds.End))
	l.producers.Commit(l.bounds.Committed)
}

func (l *memoryLog) Truncate(end ids.Offset) error {
	l.batches = slices.DeleteFunc(l.batches, func(b record.Batch) bool { return b.NextOffset() > end })
	l.bounds.End, l.bounds.Durable, l.epochs = min(l.bounds.End, end), min(l.bounds.Durable, end), l.epochs.Below(end)
	l.producers.Truncate(end)
	return nil
}

func (l *memoryLog) Reset(c logstate.Checkpoint) error {
	producers, err := logstate.RestoreProducers(c.ProducersAt, c.Producers)
	if err != nil || c.Start < 0 {
		return errors.Join(errRange, err)
	}
	*l = memoryLog{bounds: logstate.Bounds{Start: c.Start, Committed: c.Start, Durable: ids.NoOffset, End: c.Start}, epochs: c.Epochs, producers: *producers}
	l.bounds.Purged = c.Purged
	return nil
}

func (l *memoryLog) LowerPurged(purged ids.Offset) {
	l.bounds.Purged = min(l.bounds.Purged, max(purged, l.bounds.End))
}

func (l *memoryLog) ForgetProducersAhead() {
	if l.producers.At() > l.bounds.End {
		l.producers = *logstate.NoProducers(l.bounds.End)
	}
}

func (l *memoryLog) SetStart(start ids.Offset) {
	l.bounds.Start = max(l.bounds.Start, min(start, l.bounds.Committed))
}

// Read returns one batch at a time.
func (l *memoryLog) Read(_ []byte, from, limit ids.Offset, _ int) (logstate.Chunk, error) {
	i := slices.IndexFunc(l.batches, func(b record.Batch) bool { return b.NextOffset() > from && b.NextOffset() <= limit })
	if from < l.bounds.Start || i < 0 {
		return logstate.Chunk{}, errRange
	}
	next := l.batches[i].NextOffset()
	return logstate.Chunk{From: from, Next: next, Epochs: l.epochs.Covering(from, next), Batches: record.Batches(l.batches[i])}, nil
}

func (l *memoryLog) BytesFrom(offset ids.Offset) (bytes int64) {
	for _, b := range l.batches {
		if b.NextOffset() > offset {
			bytes += int64(len(b))
		}
	}
	return bytes
}

type memoryStorage map[ids.Partition]*memoryLog

func (s memoryStorage) Open(id ids.Partition, _ *metadata.TopicConfig) Log {
	if s[id] == nil {
		s[id] = &memoryLog{}
	}
	return s[id]
}

func (s memoryStorage) Partitions() []ids.Partition { return slices.Collect(maps.Keys(s)) }
func (s memoryStorage) Delete(id ids.Partition)     { delete(s, id) }

type testNode struct {
	*Set
	storage memoryStorage
	// A node that is cut off gets neither messages nor metadata.
	cutOff, diskHangs bool
}

// stage is four nodes and one partition, on nodes 1, 2 and 3, which the test moves by hand.
type stage struct {
	t     testing.TB
	now   time.Time
	state *metadata.State
	id    ids.Partition
	nodes [5]*testNode
	// While the quorum is slow, proposals wait.
	slowQuorum bool
	proposed   []metadata.Command
}

func newStage(t testing.TB) *stage {
	s := &stage{t: t, now: time.Unix(0, 0), state: metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1}), id: ids.Partition{Topic: ids.Topic{1}}}
	for n := ids.Node(1); n <= 4; n++ {
		s.start(n, memoryStorage{}, ids.Disk(n))
	}
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: s.id.Topic, Assignment: []metadata.Nodes{{1, 2, 3}}}})
	s.settle()
	return s
}

func (s *stage) start(n ids.Node, storage memoryStorage, disk ids.Disk, doubted ...ids.Partition) {
	s.nodes[n] = nil
	s.commit(metadata.Command{Register: &metadata.Register{Node: n, Member: ids.Member(n), Disk: disk}})
	s.nodes[n] = &testNode{storage: storage, Set: NewSet(Config{
		Process: s.state.Node(n).Process(), Storage: storage, Doubted: doubted, Now: func() time.Time { return s.now }, Logger: slog.New(slog.DiscardHandler),
		OnSend: func(Link) {}, OnPropose: func() {},
	})}
	s.nodes[n].SetQuorum(true)
	s.nodes[n].Apply(s.state)
}

func (s *stage) commit(c metadata.Command) {
	s.t.Helper()
	var err error
	if s.state, _, err = s.state.Apply(s.state.Index+1, c); err != nil {
		s.t.Fatal(err)
	}
	for _, n := range s.nodes {
		if n != nil && !n.cutOff {
			n.Apply(s.state)
		}
	}
}

// fence cuts nodes off, and has the metadata say so.
func (s *stage) fence(nodes ...ids.Node) {
	var fence metadata.Fence
	for _, n := range nodes {
		s.nodes[n].cutOff, fence.Nodes = true, append(fence.Nodes, metadata.Fenced{Process: s.state.Node(n).Process()})
	}
	s.commit(metadata.Command{Fence: &fence})
	s.settle()
}

func (s *stage) bringBack(n ids.Node) {
	s.nodes[n].cutOff = false
	s.commit(metadata.Command{Unfence: new(s.state.Node(n).Process())})
	for peer := ids.Node(1); peer <= 4; peer++ {
		s.nodes[n].Reconnect(Link{Peer: peer})
	}
}

// settle does all that takes no time.
func (s *stage) settle() {
	for s.round() {
	}
}

// round lets every node sync, send and propose once.
func (s *stage) round() (busy bool) {
	for id := ids.Node(1); id <= 4; id++ {
		n := s.nodes[id]
		if l := n.storage[s.id]; l != nil && !n.diskHangs && (l.bounds.Durable != l.bounds.End || l.bounds.StoredStart != l.bounds.Start) {
			l.bounds.Durable, l.bounds.StoredStart, busy = l.bounds.End, l.bounds.Start, true
			s.replica(id).Synced()
		}
		for peer := ids.Node(1); peer <= 4; peer++ {
			busy = s.carry(id, Link{Peer: peer}) || busy
			busy = s.carry(id, Link{Peer: peer, Leading: true}) || busy
		}
		if commands := n.Proposals(); !n.cutOff {
			s.proposed = append(s.proposed, commands...)
		}
	}
	for ; len(s.proposed) > 0 && !s.slowQuorum; s.proposed, busy = s.proposed[1:], true {
		s.commit(s.proposed[0])
	}
	return busy
}

func (s *stage) carry(from ids.Node, link Link) bool {
	m, ok := s.nodes[from].Next(link, nil)
	if ok && !s.nodes[from].cutOff && !s.nodes[link.Peer].cutOff {
		s.nodes[link.Peer].Receive(Link{Peer: from, Leading: !link.Leading}, m)
	}
	return ok
}

func (s *stage) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); s.settle() {
		s.now = s.now.Add(TickEvery)
		for _, n := range s.nodes[1:] {
			n.Tick()
		}
	}
}

func (s *stage) replica(n ids.Node) *Replica { return s.nodes[n].Replica(s.id) }
func (s *stage) log(n ids.Node) *memoryLog   { return s.nodes[n].storage[s.id] }

func (s *stage) partition() *metadata.Partition {
	_, p := s.state.Partition(s.id)
	return p
}

func (s *stage) tenure(n ids.Node) *Tenure {
	s.t.Helper()
	t, err := s.replica(n).Lead(ids.NoEpoch)
	if err != nil {
		s.t.Fatalf("node %d: %v", n, err)
	}
	return t
}

func oneRecord() record.Batch { return record.Build([]record.Record{{Value: []byte("v")}}) }

// write appends records with acks=1, and lets them spread.
func (s *stage) write(leader ids.Node, count int) (last Span) {
	s.t.Helper()
	for range count {
		last = s.append(leader, oneRecord())
	}
	s.settle()
	return last
}

func (s *stage) append(leader ids.Node, b record.Batch) Span {
	s.t.Helper()
	span, err := s.tenure(leader).Append(b, false)
	if err != nil {
		s.t.Fatal(err)
	}
	return span
}

func (s *stage) wantCommitted(n ids.Node, want ids.Offset) {
	s.t.Helper()
	if got := s.log(n).bounds.Committed; got != want {
		s.t.Fatalf("node %d has committed %d, want %d", n, got, want)
	}
}

func (s *stage) wantISR(want ...ids.Node) {
	s.t.Helper()
	if got := s.partition().ISR; !slices.Equal(got, want) {
		s.t.Fatalf("the in-sync set is %v, want %v", got, want)
	}
}

func (s *stage) wantErr(got, want error) {
	s.t.Helper()
	if !errors.Is(got, want) {
		s.t.Fatalf("got error %v, want %v", got, want)
	}
}
