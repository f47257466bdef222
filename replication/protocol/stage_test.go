package protocol

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

const lastNode ids.Node = 4

type testNode struct {
	*Set
	storage memoryStorage
	// A node that is cut off gets neither messages nor metadata.
	cutOff    bool
	diskHangs bool
	// clogged are the followers whose links are waiting for them.
	clogged map[ids.Node]bool
}

// stage is four nodes and one partition, on nodes 1, 2 and 3, which a test moves by hand.
type stage struct {
	t     testing.TB
	now   time.Time
	state *metadata.State
	id    ids.Partition
	nodes [lastNode + 1]*testNode

	// proposals are all that have reached the quorum. They are numbered from 1.
	proposals []metadata.Command
	// waiting are the numbers of those that are not committed yet. They go on waiting while the quorum is slow.
	waiting    []int
	slowQuorum bool

	// transcript is what has happened, in words.
	transcript strings.Builder
}

func newStage(t testing.TB) *stage {
	s := &stage{
		t:     t,
		now:   time.Unix(0, 0),
		state: metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1}),
		id:    ids.Partition{Topic: ids.Topic{1}},
	}
	for n := ids.Node(1); n <= lastNode; n++ {
		s.start(n, memoryStorage{}, ids.Disk(n))
	}
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: s.id.Topic, Assignment: []metadata.Nodes{{1, 2, 3}}}})
	s.settle()
	return s
}

// newSharedStage is a stage whose partition uses the shared store.
func newSharedStage(t testing.TB) *stage {
	s := newStage(t)
	s.id.Topic = ids.Topic{2}
	s.commit(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"remote-store": "file:///store"}}})
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{
		Name: "shared", ID: s.id.Topic, Assignment: []metadata.Nodes{{1, 2, 3}}, Settings: map[string]string{"remote.storage.enable": "true"},
	}})
	s.settle()
	return s
}

func (s *stage) say(format string, args ...any) { fmt.Fprintf(&s.transcript, format+"\n", args...) }

// logSayer puts the messages that a node logs for its operator into the transcript.
type logSayer struct {
	stage *stage
	node  ids.Node
}

func (h logSayer) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h logSayer) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h logSayer) WithGroup(string) slog.Handler                    { return h }

func (h logSayer) Handle(_ context.Context, r slog.Record) error {
	h.stage.say("node %d logs: %s", h.node, r.Message)
	return nil
}

func rackOf(n ids.Node) string { return [...]string{1: "a", 2: "b", 3: "c", 4: "b"}[n] }

// start registers a new process of a node.
func (s *stage) start(id ids.Node, storage memoryStorage, disk ids.Disk, doubted ...ids.Partition) {
	s.nodes[id] = nil
	s.commit(metadata.Command{Register: &metadata.Register{Node: id, Member: ids.Member(id), Disk: disk, Rack: rackOf(id)}})
	n := &testNode{storage: storage, clogged: map[ids.Node]bool{}}
	n.Set = NewSet(Config{
		Process:   s.process(id),
		Storage:   storage,
		Doubted:   doubted,
		Now:       func() time.Time { return s.now },
		Logger:    slog.New(logSayer{s, id}),
		OnSend:    func(Link) {},
		OnPropose: func() {},
		Clogged:   func(l Link) bool { return n.clogged[l.Peer] },
	})
	s.nodes[id] = n
	n.SetQuorum(true)
	n.Apply(s.state)
}

// commit applies a command to the metadata, and shows the result to the nodes that are not cut off.
func (s *stage) commit(c metadata.Command) {
	s.t.Helper()
	next, _, err := s.state.Apply(s.state.Index+1, c)
	if err != nil {
		s.t.Fatal(err)
	}
	s.state = next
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
		s.nodes[n].cutOff = true
		fence.Nodes = append(fence.Nodes, metadata.Fenced{Process: s.process(n)})
	}
	s.commit(metadata.Command{Fence: &fence})
}

// unfence undoes fence. The node dials its leaders again.
func (s *stage) unfence(n ids.Node) {
	s.nodes[n].cutOff = false
	s.commit(metadata.Command{Unfence: new(s.process(n))})
	for peer := ids.Node(1); peer <= lastNode; peer++ {
		s.nodes[n].Reconnect(Link{Peer: peer})
	}
}

// move starts to move the partition to other replicas.
func (s *stage) move(to ...ids.Node) {
	move := metadata.Retarget{Partition: s.id, Was: s.partition().Target(), To: to}
	job := metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: []metadata.Retarget{move}}
	s.commit(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{job}}})
}

// remove forgets a node for good, and gives up what only it has.
func (s *stage) remove(n ids.Node) {
	s.commit(metadata.Command{Remove: &metadata.Remove{Node: n, AcceptLoss: true}})
}

func (s *stage) elect(leader ids.Node) {
	s.commit(metadata.Command{Elect: []metadata.Election{{Partition: s.id, Version: s.partition().Version, Leader: leader}}})
}

// listUpload has the metadata list an object that holds the offsets below next.
func (s *stage) listUpload(next ids.Offset) {
	object := metadata.Object{Extent: metadata.Extent{Next: next}}
	s.commit(metadata.Command{Archive: &metadata.Archive{Partition: s.id, Epoch: s.partition().Epoch, Add: &object}})
}

// compact has a node drop some records, of which the last is a tombstone.
func (s *stage) compact(n ids.Node, dropped ...ids.Offset) {
	l := s.log(n)
	l.batches = slices.DeleteFunc(l.batches, func(b record.Batch) bool { return slices.Contains(dropped, b.BaseOffset()) })
	l.bounds.Purged = slices.Max(dropped) + 1
}

// settle does all that takes no time.
func (s *stage) settle() {
	for s.round() {
	}
}

// round lets every node sync, send and propose once, and reports whether anything happened.
func (s *stage) round() (busy bool) {
	for id := ids.Node(1); id <= lastNode; id++ {
		if !s.nodes[id].diskHangs {
			busy = s.sync(id) || busy
		}
		for peer := ids.Node(1); peer <= lastNode; peer++ {
			busy = s.carry(id, Link{Peer: peer}) || busy
			busy = s.carry(id, Link{Peer: peer, Leading: true}) || busy
		}
		s.propose(id)
	}
	for len(s.waiting) > 0 && !s.slowQuorum {
		s.commitProposal(s.waiting[0])
		busy = true
	}
	return busy
}

// sync makes a node's log durable, and reports whether that changed anything.
func (s *stage) sync(n ids.Node) bool {
	r := s.replica(n)
	if r == nil {
		return false
	}
	b := &s.log(n).bounds
	if b.Durable == b.End && b.StoredStart == b.Start {
		return false
	}
	b.Durable = b.End
	b.StoredStart = b.Start
	r.Synced()
	return true
}

// packet is a message between its sender and its receiver.
type packet struct {
	from ids.Node
	link Link // as the sender sees it
	Message
}

// carry passes on the next message of a link, and reports whether there was one.
func (s *stage) carry(from ids.Node, link Link) bool {
	m, ok := s.nodes[from].Next(link)
	if ok && !s.nodes[from].cutOff && !s.nodes[link.Peer].cutOff {
		s.deliver(packet{from, link, m})
	}
	return ok
}

func (s *stage) deliver(p packet) {
	s.nodes[p.link.Peer].Receive(Link{Peer: p.from, Leading: !p.link.Leading}, p.Message)
}

// propose takes a node's proposals to the quorum, unless the node is cut off.
func (s *stage) propose(n ids.Node) {
	commands := s.nodes[n].Proposals()
	if s.nodes[n].cutOff {
		return
	}
	for _, c := range commands {
		s.proposals = append(s.proposals, c)
		s.waiting = append(s.waiting, len(s.proposals))
		s.say("node %d proposes #%d: %s", n, len(s.proposals), describeProposal(c))
	}
}

func (s *stage) commitProposal(number int) {
	s.waiting = slices.DeleteFunc(s.waiting, func(w int) bool { return w == number })
	s.say("#%d is committed", number)
	s.commit(s.proposals[number-1])
}

// pass lets time pass, and settles after each tick.
func (s *stage) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); {
		s.now = s.now.Add(TickEvery)
		for _, n := range s.nodes[1:] {
			n.Tick()
		}
		s.settle()
	}
}

func (s *stage) process(n ids.Node) metadata.Process { return s.state.Node(n).Process() }
func (s *stage) replica(n ids.Node) *Replica         { return s.nodes[n].Replica(s.id) }
func (s *stage) log(n ids.Node) *memoryLog           { return s.nodes[n].storage[s.id] }

func (s *stage) partition() *metadata.Partition {
	_, p := s.state.Partition(s.id)
	return p
}

// offsetsHeld lists the offsets at which a node has a batch.
func (s *stage) offsetsHeld(n ids.Node) (offsets []ids.Offset) {
	for _, b := range s.log(n).batches {
		offsets = append(offsets, b.BaseOffset())
	}
	return offsets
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

// foreignLog holds one record that no leader of the stage has written.
func (s *stage) foreignLog(committed ids.Offset) *memoryLog {
	s.t.Helper()
	log, batch := &memoryLog{}, oneRecord()
	batch.Stamp(0, 0)
	s.wantErr(log.Append(logstate.Chunk{Next: 1, Epochs: logstate.Epochs{{}}, Batches: []byte(batch)}), nil)
	log.Commit(committed)
	return log
}

// write appends records with acks=1, and lets them spread.
func (s *stage) write(leader ids.Node, count int) (last Span) {
	s.t.Helper()
	for range count {
		last = s.append(leader)
	}
	s.settle()
	return last
}

func (s *stage) append(leader ids.Node) Span {
	s.t.Helper()
	span, err := s.tenure(leader).Append(Produced{Batch: oneRecord(), AcksAll: false})
	s.wantErr(err, nil)
	return span
}

func (s *stage) wantErr(got, want error) {
	s.t.Helper()
	if !errors.Is(got, want) {
		s.t.Fatalf("got error %v, want %v", got, want)
	}
}
