package clock

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const day = 24 * time.Hour

var dawn = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type testNode struct {
	*Core
	// wrongBy is the error of its wall clock.
	wrongBy   time.Duration
	startedAt time.Duration
	// A mute node answers nobody, like one of an older release.
	mute bool
}

type stamp struct {
	at    time.Duration
	shows time.Time
}

// world is nodes that stamp something at every tick. Nothing may ever seem older than it is.
type world struct {
	t      *testing.T
	now    time.Duration
	nodes  []*testNode
	stamps []stamp
}

func newWorld(t *testing.T, wrongBy ...time.Duration) *world {
	w := &world{t: t}
	for _, by := range wrongBy {
		w.nodes = append(w.nodes, &testNode{Core: NewCore(dawn.Add(by), Memory{}), wrongBy: by})
	}
	return w
}

func (w *world) mono(n *testNode) time.Duration { return w.now - n.startedAt }

func (w *world) tick() {
	for i, n := range w.nodes {
		var witnesses []ids.Node
		for j, other := range w.nodes {
			if j == i {
				continue
			}
			witnesses = append(witnesses, ids.Node(j))
			if !other.mute && !n.mute {
				n.Hear(ids.Node(j), other.Read(w.mono(other)), w.mono(n), w.mono(n))
			}
		}
		n.Tick(w.mono(n), dawn.Add(w.now+n.wrongBy), witnesses)
	}
	for _, n := range w.nodes {
		if !n.mute {
			w.stamps = append(w.stamps, stamp{w.now, n.Stamp(w.mono(n))})
		}
	}
}

func (w *world) pass(d, step time.Duration) {
	w.t.Helper()
	for end := w.now + d; w.now < end; w.now += step {
		w.tick()
		for i, n := range w.nodes {
			for _, age := range []time.Duration{time.Minute, time.Hour, 7 * day} {
				reached := n.Reached(w.mono(n), age)
				for _, s := range w.stamps {
					if !n.mute && reached.Sub(s.shows) > age && w.now-s.at < age-Tolerance {
						w.t.Fatalf("at %v, node %d takes what is %v old for older than %v", w.now, i, w.now-s.at, age)
					}
				}
			}
		}
	}
}

// restart stops all nodes for a while.
func (w *world) restart(downtime time.Duration) {
	for _, n := range w.nodes {
		n.Core, n.startedAt = NewCore(dawn.Add(w.now+downtime+n.wrongBy), n.Memory(w.mono(n))), w.now+downtime
	}
	w.now += downtime
}

// expires reports whether node 0 finds the first stamp older than age.
func (w *world) expires(age time.Duration) bool {
	n := w.nodes[0]
	return n.Reached(w.mono(n), age).Sub(w.stamps[0].shows) > age
}

func (w *world) wantVerdicts(want ...Verdict) {
	w.t.Helper()
	for i, n := range w.nodes {
		if got := n.Skew(); got.Verdict != want[i] {
			w.t.Errorf("at %v, node %d finds %+v, want verdict %d", w.now, i, got, want[i])
		}
	}
}

func TestAJumpDeletesNothingAndIsBlamedOnItsNode(t *testing.T) {
	for _, by := range []time.Duration{8 * day, -8 * day} {
		for size, verdict := range map[int]Verdict{1: Jumped, 2: Jumped, 3: Outvoted, 5: Outvoted} {
			w := newWorld(t, make([]time.Duration, size)...)
			w.pass(5*time.Second, time.Second)
			w.nodes[0].wrongBy = by
			w.pass(6*time.Second, time.Second)
			w.wantVerdicts(verdict, Sound, Sound, Sound, Sound)
			if ahead := w.nodes[0].Skew().Ahead; ahead != by {
				t.Errorf("a jump of %v is named as %v", by, ahead)
			}
			w.nodes[0].wrongBy = 0
			w.pass(70*time.Second, 5*time.Second)
			w.wantVerdicts(Sound, Sound, Sound, Sound, Sound)
			if last := w.stamps[len(w.stamps)-1]; !w.expires(time.Minute) || !last.shows.Equal(dawn.Add(last.at)) {
				t.Errorf("with %d nodes, a jump of %v that is over still has an effect", size, by)
			}
		}
	}
}

func TestAJumpForGoodLeavesRetentionOnTime(t *testing.T) {
	for size, verdict := range map[int]Verdict{1: Sound, 2: Jumped, 3: Outvoted} {
		w := newWorld(t, make([]time.Duration, size)...)
		w.pass(time.Minute, time.Minute)
		w.nodes[0].wrongBy = 8 * day
		w.pass(time.Hour, time.Minute)
		w.pass(7*day, 6*time.Hour)
		w.wantVerdicts(verdict, Sound, Sound)
		if !w.expires(7 * day) {
			t.Errorf("with %d nodes, nothing expires", size)
		}
	}
}

func TestAClockThatIsWrongFromTheStart(t *testing.T) {
	for _, by := range []time.Duration{8 * day, -8 * day} {
		w := newWorld(t, 0, by, 0)
		w.pass(2*time.Minute, 10*time.Second)
		w.wantVerdicts(Sound, Outvoted, Sound)
		if !w.expires(time.Minute) {
			t.Errorf("a clock that is off by %v stops retention on another node", by)
		}
		w.nodes[1].wrongBy = 0
		w.pass(2*time.Second, time.Second)
		w.wantVerdicts(Sound, Sound, Sound)

		w = newWorld(t, 0, by)
		w.pass(2*time.Hour, 10*time.Minute)
		w.wantVerdicts(Disputed, Disputed)
	}
}

func TestDowntimeCountsOnlyIfAnotherClockConfirmsIt(t *testing.T) {
	for size, counts := range map[int]bool{1: false, 2: true} {
		w := newWorld(t, make([]time.Duration, size)...)
		w.pass(time.Minute, time.Minute)
		w.restart(30 * day)
		w.pass(time.Minute, time.Minute)
		if w.expires(7*day) != counts {
			t.Errorf("with %d nodes, want that downtime counts: %v", size, counts)
		}
		// More restarts than are remembered one by one.
		for range 2 * maxSteps {
			w.pass(2*time.Hour, 2*time.Hour)
			w.restart(time.Hour)
		}
		if w.pass(time.Minute, time.Minute); !w.expires(7 * day) {
			t.Errorf("with %d nodes that restart often, nothing expires", size)
		}
	}
}

func TestARestartWithAWrongClockDeletesNothing(t *testing.T) {
	for _, by := range []time.Duration{8 * day, -8 * day} {
		w := newWorld(t, 0)
		w.pass(time.Minute, time.Minute)
		for _, w.nodes[0].wrongBy = range []time.Duration{by, 0} {
			w.restart(time.Second)
			w.pass(time.Hour, 5*time.Minute)
		}
	}
}

func TestRetentionWorksBesideNodesThatDoNotAnswer(t *testing.T) {
	w := newWorld(t, 0, 0, 0)
	w.nodes[1].mute, w.nodes[2].mute = true, true
	w.pass(2*time.Minute, 10*time.Second)
	if !w.expires(time.Minute) {
		t.Error("nothing expires")
	}
	w.nodes[0].wrongBy = 8 * day
	w.pass(time.Hour, time.Minute)
}

func TestOneWrongClockNeverDeletes(t *testing.T) {
	offsets := []time.Duration{0, 0, time.Minute, -time.Hour, 8 * day, -8 * day, -20000 * day}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, make([]time.Duration, 1+random.IntN(4))...)
		w.pass(time.Second, time.Second)
		for range 12 {
			w.nodes[0].wrongBy = offsets[random.IntN(len(offsets))]
			if random.IntN(3) == 0 {
				w.restart(time.Duration(random.IntN(100)) * time.Minute)
			}
			step := []time.Duration{time.Second, 6 * time.Minute, 6 * time.Hour}[random.IntN(3)]
			w.pass(3*step, step)
		}
	}
}

func TestEachNodeHasAFewWitnessesThatAreUp(t *testing.T) {
	state := &metadata.State{}
	for id := ids.Node(1); id <= 100; id++ {
		state.Nodes = append(state.Nodes, &metadata.Node{ID: id, Up: id != 100, Removed: id == 2})
	}
	if got := Witnesses(state, 98); !slices.Equal(got, []ids.Node{99, 1, 3, 4}) {
		t.Errorf("the witnesses are %v", got)
	}
}
