package quorum

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// count is a command that shows how often it was applied.
func count() metadata.Command {
	return metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: 1}}
}

func seat(member ids.Member, role metadata.Role) metadata.Command {
	return metadata.Command{Seat: &metadata.Seat{Member: member, Role: role}}
}

func registration(member ids.Member) metadata.Register {
	return metadata.Register{Node: ids.Node(member), Member: member, Disk: ids.Disk(member)}
}

// with is the contract of Write, in memory.
func (s Stored) with(w Write) Stored {
	s.Entries = slices.Clone(s.Entries)
	if w.Snapshot != nil {
		s.Snapshot = w.Snapshot
		s.Entries = slices.DeleteFunc(s.Entries, func(e *pb.Entry) bool {
			return !w.KeepTail || e.GetIndex() <= w.Snapshot.GetMetadata().GetIndex()
		})
	}
	if len(w.Entries) > 0 {
		s.Entries = slices.DeleteFunc(s.Entries, func(e *pb.Entry) bool { return e.GetIndex() >= w.Entries[0].GetIndex() })
		s.Entries = append(s.Entries, w.Entries...)
	}
	if w.HardState != nil {
		s.HardState = w.HardState
	}
	return s
}

// member is a Core with a disk in memory.
type member struct {
	*Core
	synced, written Stored
	writes          []Write
	cutOff, hung    bool // its network, its disk
}

// world runs cores by hand, with no goroutine.
type world struct {
	t        testing.TB
	members  []*member // member n is at n-1
	network  []*pb.Message
	outcomes map[RequestID]Outcome
	lastID   RequestID
	states   map[uint64][]byte // by index, as first seen on any member
	leaders  map[uint64]ids.Member
	// observe, if set, sees each outcome with the member that has it.
	observe   func(*member, Outcome)
	snapshots int
}

// newWorld has size members, of which the first leads and up to three vote.
func newWorld(t testing.TB, size int) *world {
	w := &world{t: t, outcomes: map[RequestID]Outcome{}, states: map[uint64][]byte{}, leaders: map[uint64]ids.Member{}}
	founding, err := Founding(metadata.Found("test", registration(1)))
	if err != nil {
		t.Fatal(err)
	}
	for id := ids.Member(1); int(id) <= size; id++ {
		m := &member{}
		w.members = append(w.members, m)
		if id == 1 {
			m.synced = founding
		}
		if w.boot(m, id); id == 1 {
			continue
		}
		w.must(1, metadata.Command{Register: new(registration(id))})
		w.must(1, seat(id, metadata.Learner))
		w.until("a learner to catch up", func() bool { return slices.Contains(w.at(1).CaughtUp(), id) })
		if id <= 3 {
			w.must(1, seat(id, metadata.Voter))
		}
	}
	w.settle()
	return w
}

func (w *world) at(id ids.Member) *member { return w.members[id-1] }

// boot starts a member from what a power cut leaves.
func (w *world) boot(m *member, id ids.Member) {
	var err error
	if m.Core, err = NewCore(id, m.synced, quiet()); err != nil {
		w.t.Fatal(err)
	}
	m.checkpointEvery, m.written, m.writes = 16, m.synced, nil
	w.collect(m)
}

// collect takes a member's effects, and checks that all members agree.
func (w *world) collect(m *member) {
	effects, err := m.Effects()
	if err != nil {
		w.t.Fatalf("member %d: %v", m.self, err)
	}
	m.writes, w.network = append(m.writes, effects.Writes...), append(w.network, effects.Messages...)
	for _, outcome := range effects.Outcomes {
		if _, twice := w.outcomes[outcome.ID]; twice {
			w.t.Fatalf("request %d has two outcomes", outcome.ID)
		}
		if w.outcomes[outcome.ID] = outcome; w.observe != nil {
			w.observe(m, outcome)
		}
	}
	if term, ok := m.Leading(); ok {
		if other := w.leaders[term]; other != 0 && other != m.self {
			w.t.Fatalf("members %d and %d both lead term %d", other, m.self, term)
		}
		w.leaders[term] = m.self
	}
}

func (w *world) write(m *member) {
	next := m.writes[0]
	if m.writes, m.written = m.writes[1:], m.written.with(next); next.Sync {
		m.synced = m.written
	}
	before := m.State()
	m.Written(next)
	if state := m.State(); state != before {
		encoded := state.Encode()
		if first, ok := w.states[state.Index]; ok && !bytes.Equal(first, encoded) {
			w.t.Fatalf("two states at index %d:\n%s\n%s", state.Index, first, encoded)
		}
		w.states[state.Index] = encoded
	}
	w.collect(m)
}

func (w *world) deliver(i int, lost bool) {
	message := w.network[i]
	w.network = slices.Delete(w.network, i, i+1)
	from, to := w.at(ids.Member(message.GetFrom())), w.at(ids.Member(message.GetTo()))
	lost = lost || from.cutOff || to.cutOff
	if message.GetType() == pb.MsgSnap {
		w.snapshots++
		from.Sent(message, !lost)
	}
	if !lost {
		to.Step(proto.CloneOf(message))
		w.collect(to)
	}
}

// settle does all that takes no time.
func (w *world) settle() {
	for busy := true; busy; {
		busy = false
		for _, m := range w.members {
			for w.collect(m); len(m.writes) > 0 && !m.hung; busy = true {
				w.write(m)
			}
		}
		for ; len(w.network) > 0; busy = true {
			w.deliver(0, false)
		}
	}
}

func (w *world) tick() {
	for _, m := range w.members {
		m.Tick()
	}
	w.settle()
}

// until returns how many ticks it took.
func (w *world) until(what string, done func() bool) int {
	w.t.Helper()
	w.settle()
	for ticks := range 1000 {
		if done() {
			return ticks
		}
		w.tick()
	}
	for _, m := range w.members {
		w.t.Logf("%v, seats %v, %d requests", m.raft.Status(), m.machine.seats(), len(m.requests))
	}
	w.t.Fatalf("gave up waiting for %s", what)
	return 0
}

func (w *world) nextID() RequestID {
	w.lastID++
	return w.lastID
}

func (w *world) propose(at ids.Member, command metadata.Command) RequestID {
	id := w.nextID()
	w.at(at).Propose(id, command)
	w.collect(w.at(at))
	return id
}

func (w *world) outcome(id RequestID) Outcome {
	w.t.Helper()
	w.until("an outcome", func() bool { return w.outcomes[id].ID == id })
	return w.outcomes[id]
}

func (w *world) must(at ids.Member, command metadata.Command) {
	w.t.Helper()
	if err := w.outcome(w.propose(at, command)).Err; err != nil {
		w.t.Fatal(err)
	}
}

// leader is the member that leads among those that are not cut off, or nil.
func (w *world) leader() *member {
	for _, m := range w.members {
		if _, ok := m.Leading(); ok && !m.cutOff {
			return m
		}
	}
	return nil
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
