package quorum

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

var seeds = flag.Int("seeds", 30, "how many random histories TestRandomFaults plays")

func TestASoleVoterLeadsAtOnce(t *testing.T) {
	w := newWorld(t, 1)
	w.boot(w.at(1), 1)
	if w.settle(); w.leader() == nil {
		t.Error("it waits for a tick")
	}
}

func TestASoleVoterAnswersAReadWithoutATick(t *testing.T) {
	m := newWorld(t, 1).at(1)
	m.Read(1 << 40)
	if effects, err := m.Effects(); err != nil || len(effects.Outcomes) != 1 || effects.Outcomes[0].Err != nil {
		t.Errorf("got %+v, %v", effects.Outcomes, err)
	}
}

func TestAReadAfterAPowerCutSeesWhatWasAcknowledged(t *testing.T) {
	w := newWorld(t, 1)
	m := w.at(1)
	w.must(1, count())
	w.boot(m, 1)
	w.observe = func(m *member, _ Outcome) {
		if m.State().NextProducerID != 1 {
			t.Error("the read is stale")
		}
	}
	id := w.nextID()
	m.Read(id)
	w.outcome(id)
}

func TestALearnersReadAfterTheSoleVotersPowerCutSeesWhatWasAcknowledged(t *testing.T) {
	w := newWorld(t, 2)
	w.must(1, seat(2, metadata.Learner))
	voter, learner := w.at(1), w.at(2)
	learner.cutOff = true
	w.must(1, count())
	w.boot(voter, 1)
	for voter.Leader() != 1 {
		w.write(voter)
	}
	voter.hung, learner.cutOff = true, false
	w.observe = func(m *member, _ Outcome) {
		if m.State().NextProducerID != 1 {
			t.Error("the read is stale")
		}
	}
	id := w.nextID()
	learner.Read(id)
	for range electionTicks {
		w.tick()
	}
	voter.hung = false
	w.outcome(id)
}

func TestSuspicionShortensAnElection(t *testing.T) {
	for _, first := range []ids.Member{2, 3} {
		w := newWorld(t, 3)
		w.at(1).cutOff = true
		w.at(first).Suspect(1)
		w.tick()
		w.at(5 - first).Suspect(1)
		if ticks := 1 + w.until("a leader", func() bool { return w.leader() != nil }); ticks >= electionTicks {
			t.Errorf("the election took %d ticks", ticks)
		}
	}
}

func TestNeitherAWrongSuspicionNorASlowDiskDeposesTheLeader(t *testing.T) {
	w := newWorld(t, 3)
	term, _ := w.at(1).Leading()
	w.at(2).Suspect(1)
	for _, m := range w.members {
		m.hung = true
	}
	id := w.propose(1, count())
	for range stallTicks - 1 {
		w.tick()
	}
	if _, early := w.outcomes[id]; early {
		t.Fatal("a proposal ended before any disk had it")
	}
	if now, _ := w.at(1).Leading(); now != term {
		t.Fatalf("term %d became %d", term, now)
	}
	w.at(2).hung, w.at(3).hung = false, false
	w.until("a leader whose disk works", func() bool { return w.leader() != nil && w.leader().self != 1 })
}

func TestADecisionIsVoidOutsideItsTerm(t *testing.T) {
	w := newWorld(t, 3)
	old := w.at(1)
	term, _ := old.Leading()
	decide := func(m *member) RequestID {
		id := w.nextID()
		m.Decide(id, term, count())
		return id
	}
	if err := w.outcome(decide(old)).Err; err != nil {
		t.Fatal(err)
	}
	onFollower := decide(w.at(2))
	old.cutOff = true
	whileCutOff := decide(old)
	w.until("a new leader", func() bool { return w.leader() != nil })
	old.cutOff = false
	w.must(1, count())
	w.leader().Transfer(1)
	w.until("the first leader's return", func() bool { return w.leader() == old })
	for _, id := range []RequestID{onFollower, whileCutOff, decide(old)} {
		if err := w.outcome(id).Err; !errors.Is(err, ErrNotLeader) {
			t.Errorf("decision %d: %v", id, err)
		}
	}
	if applied := old.State().NextProducerID; applied != 2 {
		t.Errorf("%d commands were applied", applied)
	}
}

func TestSeatsChangeOneAtATimeAndOnlyIfAccepted(t *testing.T) {
	w := newWorld(t, 4)
	for _, id := range []RequestID{w.propose(1, seat(4, metadata.Voter)), w.propose(1, seat(2, metadata.NoRole)), w.propose(3, seat(1, metadata.Learner))} {
		if err := w.outcome(id).Err; err != nil {
			t.Fatal(err)
		}
	}
	w.must(3, seat(4, metadata.Learner))
	if refusal, ok := errors.AsType[*metadata.Error](w.outcome(w.propose(4, seat(3, metadata.NoRole))).Err); !ok || refusal.Kind != metadata.Conflict {
		t.Errorf("removing the last voter: %v", refusal)
	}
}

func TestTheLastVoterRemembersThatItIsAlone(t *testing.T) {
	w := newWorld(t, 2)
	w.must(1, seat(2, metadata.NoRole))
	w.at(2).cutOff = true
	w.boot(w.at(1), 1)
	w.must(1, count())
}

func TestTheLastVoterIsToldThatItIsAlone(t *testing.T) {
	w := newWorld(t, 2)
	last, demoted := w.at(1), w.at(2)
	demoted.hung = true
	w.propose(1, seat(2, metadata.Learner))
	w.settle()
	// The leader holds the change, but its disk gets neither the commit nor the next entry.
	last.hung, demoted.hung = true, false
	w.settle()
	w.propose(1, count())
	w.settle()
	if voters := demoted.State().Voters; len(voters) != 1 {
		t.Fatalf("the demoted member knows the voters %v", voters)
	}
	last.hung = false
	w.boot(last, 1)
	w.must(1, count())
}

func TestCaughtUpNeedsRecentAnswers(t *testing.T) {
	w := newWorld(t, 4)
	w.at(4).cutOff = true
	w.until("the learner to drop out", func() bool { return slices.Equal(w.at(1).CaughtUp(), []ids.Member{1, 2, 3}) })
	if members := w.at(2).CaughtUp(); members != nil {
		t.Errorf("a follower vouches for %v", members)
	}
}

func TestAnOutcomeThatASnapshotSkipsOver(t *testing.T) {
	for missed, want := range map[int]error{40: nil, ringSize + 1: errFellBehind} {
		w := newWorld(t, 3)
		id := w.propose(3, count())
		late := proto.CloneOf(w.network[0])
		w.deliver(0, false)
		w.at(3).cutOff = true
		for _, m := range w.members {
			m.checkpointEvery = uint64(missed / 3)
		}
		for range missed {
			w.must(1, count())
		}
		w.at(3).cutOff = false
		if outcome := w.outcome(id); !errors.Is(outcome.Err, want) {
			t.Errorf("after %d entries: %+v", missed, outcome)
		}
		w.network = append(w.network, late)
		if w.settle(); w.at(1).State().NextProducerID != int64(missed+1) {
			t.Errorf("a late copy counted again after %d entries", missed)
		}
	}
}

func TestAMemberThatCannotHearDoesNotFillTheLog(t *testing.T) {
	w := newWorld(t, 4)
	w.must(1, seat(4, metadata.NoRole))
	before := w.at(1).machine.index
	w.propose(4, count())
	for range 10 * resendTicks {
		w.tick()
	}
	if entries := w.at(1).machine.index - before; entries != 1 {
		t.Errorf("one proposal made %d entries", entries)
	}
}

func TestASnapshotOvertakesAChangeOfSeatsThatWaitsForTheDisk(t *testing.T) {
	w := newWorld(t, 4)
	leader, slow := w.at(1), w.at(4)
	leader.hung = true
	w.at(2).hung = true
	w.propose(1, seat(3, metadata.Learner))
	w.settle() // the slow one has the entry, but it is not committed
	leader.hung, w.at(2).hung, slow.hung = false, false, true
	w.settle()
	slow.cutOff = true
	w.must(1, seat(3, metadata.Voter))

	snapshot, err := leader.machine.snapshot()
	if err != nil {
		t.Fatal(err)
	}
	slow.Step(&pb.Message{Type: pb.MsgSnap.Enum(), From: new(uint64(1)), To: new(uint64(4)), Term: new(leader.term), Snapshot: snapshot})
	slow.hung = false
	if w.settle(); len(slow.raft.Status().Config.Voters.IDs()) != 3 {
		t.Errorf("raft has the seats %v", slow.raft.Status().Config)
	}
}

func TestRandomFaults(t *testing.T) {
	var acknowledged, terms, snapshots int
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := playFaults(t, seed)
			acknowledged, terms, snapshots = acknowledged+len(w.outcomes), terms+len(w.leaders), snapshots+w.snapshots
		})
	}
	t.Logf("%d outcomes, %d terms with a leader, %d snapshots sent", acknowledged, terms, snapshots)
}

func TestASeedReplays(t *testing.T) {
	history := func() string {
		w := playFaults(t, 1)
		return fmt.Sprint(w.states, w.leaders, w.outcomes)
	}
	if first, second := history(), history(); first != second {
		t.Error("two runs of one seed differ")
	}
}

// playFaults checks that each count is applied at most once, and that no read misses one that had been acknowledged.
func playFaults(t *testing.T, seed uint64) *world {
	cryptotest.SetGlobalRandom(t, seed) // raft draws its timeouts there
	random := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(t, 4)
	var proposed, seen int64
	counts, floors := map[RequestID]bool{}, map[RequestID]int64{}
	given := map[int64]bool{}
	w.observe = func(m *member, outcome Outcome) {
		if number := outcome.Result.FirstProducerID; counts[outcome.ID] && outcome.Err == nil {
			if given[number] || m.State().NextProducerID <= number {
				t.Fatalf("number %d was given twice, or before it was applied", number)
			}
			given[number], seen = true, max(seen, number+1)
		}
		if floor := floors[outcome.ID]; m.State().NextProducerID < floor {
			t.Fatalf("a read saw %d after %d had been acknowledged", m.State().NextProducerID, floor)
		}
	}
	for range 6000 {
		m := pick(random, w.members...)
		switch roll := random.IntN(1000); {
		case roll < 500 && len(w.network) > 0:
			i := random.IntN(min(len(w.network), 6))
			if random.IntN(20) == 0 {
				w.network = append(w.network, w.network[i])
			}
			w.deliver(i, random.IntN(20) == 0)
		case roll < 870:
			if len(m.writes) > 0 {
				w.write(m)
			}
		case roll < 965:
			m.Tick()
		case roll < 980:
			proposed++
			counts[w.lastID+1] = true
			w.propose(m.self, count())
		case roll < 988:
			id := w.nextID()
			floors[id] = seen
			m.Read(id)
		case roll < 990:
			// Members 1 and 2 keep their votes, since a quorum of two that shrinks can wedge.
			w.propose(m.self, seat(pick[ids.Member](random, 3, 4), pick(random, metadata.Voter, metadata.Learner, metadata.Learner, metadata.NoRole)))
		case roll < 992:
			m.Transfer(pick(random, w.members...).self)
		case roll < 994:
			m.Suspect(m.Leader())
		case roll < 996:
			w.boot(m, m.self)
		default:
			m.cutOff = !m.cutOff && random.IntN(2) == 0
		}
		w.collect(m)
	}

	for _, m := range w.members {
		m.cutOff = false
	}
	w.until("every member to finish its requests", func() bool {
		return w.leader() != nil && !slices.ContainsFunc(w.members, func(m *member) bool {
			state := w.leader().State()
			return state.Role(m.self) != metadata.NoRole && (len(m.requests)+len(m.reads) > 0 || m.State().Index != state.Index)
		})
	})
	if applied := w.leader().State().NextProducerID; applied < seen || applied > proposed {
		t.Fatalf("%d counts were applied, of %d proposed and %d acknowledged", applied, proposed, seen)
	}
	return w
}

func TestMalformedMessagesAreDropped(t *testing.T) {
	w := newWorld(t, 3)
	term, _ := w.at(1).Leading()
	for _, m := range []*pb.Message{
		{Type: pb.MsgProp.Enum()},
		{Type: pb.MsgProp.Enum(), Entries: []*pb.Entry{{Data: []byte("{")}}},
		{Type: pb.MsgProp.Enum(), Entries: []*pb.Entry{{Type: pb.EntryConfChange.Enum(), Data: []byte{0xff}}}},
		{Type: pb.MsgProp.Enum(), Entries: []*pb.Entry{{Data: []byte(`{"command":{"seat":{"member":2,"role":"none"}}}`)}}},
		{Type: pb.MsgReadIndex.Enum()},
		{Type: pb.MsgHeartbeatResp.Enum(), Term: &term, Context: []byte{1}},
		{Type: pb.MsgVote.Enum()},
		{Type: pb.MsgSnap.Enum(), Term: new(term + 1)},
		{Type: pb.MsgApp.Enum(), Term: new(term + 1), Index: new(uint64(5)), Entries: []*pb.Entry{{Index: new(uint64(1))}}},
		{Type: pb.MsgStorageApplyResp.Enum(), Term: new(term + 1)},
		{Type: pb.MessageType(99).Enum(), Term: new(term + 1)},
	} {
		m.From, m.To = new(uint64(2)), new(uint64(1))
		w.at(1).Step(m)
		w.settle()
		if now, _ := w.at(1).Leading(); now != term || len(w.at(1).State().Voters) != 3 {
			t.Fatalf("%v had an effect", m)
		}
	}
}

// FuzzDecoders feeds what a message can carry to the parsers of this package.
func FuzzDecoders(f *testing.F) {
	founding, err := Founding(metadata.Found("test", registration(1)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(founding.Snapshot.GetData())
	for _, command := range []metadata.Command{count(), seat(1, metadata.Learner)} {
		entry, err := envelope{ID: 1, Command: command}.entry()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(entry.GetData())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := restore(&pb.Snapshot{Data: data, Metadata: founding.Snapshot.GetMetadata()}); err == nil && len(m.state.Voters) != 1 {
			t.Errorf("a snapshot of one voter restored %v", m.state.Voters)
		}
		for _, kind := range []pb.EntryType{pb.EntryNormal, pb.EntryConfChange, pb.EntryConfChangeV2} {
			if e, err := openEnvelope(&pb.Entry{Type: kind.Enum(), Data: data}); err == nil && (e.Command.Seat != nil) != (kind == pb.EntryConfChange) {
				t.Errorf("a %v holds %+v", kind, e.Command)
			}
		}
	})
}
