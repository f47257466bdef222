package broker

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
)

var (
	cutCount = flag.Int("cuts", 0, "how many power cuts TestPowerCuts makes (default: one in each activity)")
	cutSeed  = flag.Uint64("cuts.seed", 1, "the seed of its choices")
)

// activity is something that a node does to its disk, and how to bring it about.
type activity struct {
	name string
	// does tells its moments, of which the cut takes one of the first so many.
	does    func(*machine, moment) bool
	moments int
	// provoke arms the trap, and returns once the activity is bound to come. It may be nil.
	provoke func(*plant, *trap)
}

func activities() []activity {
	records := func(m moment) bool { return m.in("/records/") }
	return []activity{
		{"appending", func(_ *machine, at moment) bool { return at.in("/records/db/") }, 20, nil},
		{"spilling", func(_ *machine, at moment) bool { return at.in("/segments/") }, 6, nil},
		// A segment's successor begins with a sync of the directory.
		{"sealing", func(_ *machine, at moment) bool { return strings.HasSuffix(at.path, "/segments") }, 4, nil},
		{"receiving", func(m *machine, at moment) bool { return records(at) && m.receiving() }, 6, (*plant).move},
		{"truncating", func(m *machine, at moment) bool { return records(at) && m.truncating.Load() }, 4, (*plant).diverge},
		{"compacting", func(_ *machine, at moment) bool {
			return at.in("/segments") && strings.Contains(string(debug.Stack()), "(*Log).Compact")
		}, 4, nil},
		{"snapshotting", func(_ *machine, at moment) bool { return at.snapshot }, 2, (*plant).bloatMetadata},
	}
}

// trap cuts the power at a moment of an activity: of the node that reaches it, or of all.
type trap struct {
	activity
	// spare is how many of the activity's moments pass first, and after how
	// many of any kind then follow on that machine, such as the commit of what was written.
	spare, after atomic.Int64
	reached      atomic.Pointer[machine]
	all          bool
	kept         vfs.CrashCloneCfg
	// armed is set once the preparations are over.
	armed  atomic.Bool
	once   sync.Once
	sprung atomic.Bool
}

func (t *trap) spring(m *machine, at moment) {
	if t == nil || !t.armed.Load() || t.sprung.Load() {
		return
	}
	if t.reached.Load() == nil && t.does(m, at) && t.spare.Add(-1) < 0 {
		t.reached.CompareAndSwap(nil, m)
	}
	if t.reached.Load() == m && m.running.Load() != nil && t.after.Add(-1) < 0 {
		t.once.Do(func() {
			victims := []*machine{m}
			if t.all {
				victims = m.plant.machines
			}
			cutPower(t.kept, victims)
			t.sprung.Store(true)
		})
	}
}

func cutPower(kept vfs.CrashCloneCfg, victims []*machine) {
	for _, m := range victims {
		m.disk.dead.shut()
	}
	for _, m := range victims {
		m.remains = m.disk.CrashClone(kept)
	}
}

func (p *plant) buryTheDead() []*machine {
	dead := slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return m.remains == nil })
	var burying sync.WaitGroup
	for _, m := range dead {
		burying.Go(m.bury)
	}
	burying.Wait()
	return dead
}

func (p *plant) cut(a activity, all bool) {
	dead, _ := p.strike(a, all)
	p.boot(dead...)
}

// strike cuts the power, and returns whose, and what percentage of their unsynced data is left.
func (p *plant) strike(a activity, all bool) (dead []*machine, kept int) {
	t := &trap{activity: a, all: all, kept: vfs.CrashCloneCfg{
		UnsyncedDataPercent: []int{0, 0, 50, 100}[p.random.IntN(4)], RNG: rand.New(rand.NewPCG(p.random.Uint64(), 0)),
	}}
	t.spare.Store(p.random.Int64N(int64(a.moments)))
	t.after.Store(max(0, p.random.Int64N(8)-4))
	for _, m := range p.machines {
		m.truncating.Store(false)
	}
	if p.trap.Store(t); a.provoke != nil {
		a.provoke(p, t)
	}
	t.armed.Store(true)
	p.until("a node to be "+a.name, t.sprung.Load)
	return p.buryTheDead(), t.kept.UnsyncedDataPercent
}

func (m *machine) receiving() bool {
	n := m.running.Load()
	return n != nil && n.member.Quorum.State().Topic("moving").Partitions[0].Receiving(n.process.Node)
}

// move sends a replica to the node that has none, again and again until the trap has sprung.
func (p *plant) move(t *trap) {
	t.armed.Store(true)
	p.until("a copy to be cut", func() bool {
		if part := p.state().Topic("moving").Partitions[0]; part.Move == nil && !t.sprung.Load() {
			to := metadata.Nodes{part.Replicas[1], metadata.Nodes{1, 2, 3}.Without(part.Replicas...)[0]}
			p.offer(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{{
				Kind: metadata.KindReassign, Node: ids.NoNode, Moves: []metadata.Retarget{{Partition: part.ID, Was: part.Replicas, To: to}},
			}}}}, t)
		}
		return t.sprung.Load()
	})
}

// offer proposes a command whose outcome does not matter, and that the cut may leave unanswered.
func (p *plant) offer(command metadata.Command, t *trap) {
	var answered atomic.Bool
	n := p.latest()
	p.offers.Go(func() {
		_, _ = n.member.Quorum.Propose(p.ctx, command)
		answered.Store(true)
	})
	p.until("an answer", func() bool { return answered.Load() || t.sprung.Load() })
}

// bloatMetadata makes the log long enough for a snapshot.
func (p *plant) bloatMetadata(t *trap) {
	t.armed.Store(true)
	for !t.sprung.Load() {
		p.offer(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"repair-after": "never" + strings.Repeat(" ", 1<<20)}}}, t)
	}
}

// diverge leaves a leader with records that the others lack, and has them go on without it.
func (p *plant) diverge(t *trap) {
	for {
		var part *metadata.Partition
		p.until("all to be in sync", func() bool {
			part = p.state().Topic("plain").Partitions[0]
			return !part.Short() && part.Leader != ids.NoNode
		})
		leader := p.machines[part.Leader-1]
		others := slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return m == leader })
		for _, m := range others {
			m.disk.slow.shut()
		}
		ahead := leader.writeAlone(part.ID, []int{100, 130 << 10}[p.random.IntN(2)])
		cutPower(vfs.CrashCloneCfg{}, p.machines)
		p.buryTheDead()
		p.boot(others...)
		p.until("a leader that is up", func() bool {
			next := p.state().Topic("plain").Partitions[0]
			return next.Leader != ids.NoNode && next.Leader != part.Leader
		})
		if t.armed.Store(ahead); ahead {
			p.boot(leader)
			return
		}
		p.boot(leader)
	}
}

// writeAlone is a write with acks=1. It fails if the leadership has just moved.
func (m *machine) writeAlone(id ids.Partition, size int) bool {
	replica, _ := m.running.Load().replicas.Load().Replica(id)
	tenure, err := replica.Lead(ids.NoEpoch)
	if err != nil {
		return false
	}
	batch := record.Build([]record.Record{{Key: []byte(unconfirmed), Value: make([]byte, size), Timestamp: time.Now().UnixMilli()}})
	span, err := tenure.Append(protocol.Produced{Batch: batch, AcksAll: false})
	m.plant.until("the leader's own sync", func() (done bool) {
		if err == nil {
			done, err = tenure.Outcome(span, false)
		}
		return done || err != nil
	})
	return err == nil
}

func TestPowerCuts(t *testing.T) {
	const perCluster = 20
	seed, all := *cutSeed, activities()
	count := cmp.Or(*cutCount, len(all))
	t.Logf("replay the choices with: go test ./broker -run TestPowerCuts -cuts %d -cuts.seed %d", count, seed)
	before := goleak.IgnoreCurrent()
	var mu sync.Mutex
	tally, records := map[string]int{}, 0
	t.Run("cluster", func(t *testing.T) {
		for first := 0; first < count; first += perCluster {
			t.Run(fmt.Sprint(first/perCluster), func(t *testing.T) {
				t.Parallel()
				p := newPlant(t, seed+uint64(first))
				stop := p.load()
				for i := first; i < min(first+perCluster, count); i++ {
					a, everyNode := all[p.pick(i, len(all))], p.random.IntN(3) == 0
					p.cut(a, everyNode)
					p.progress()
					mu.Lock()
					tally[a.name]++
					tally[map[bool]string{false: "of one node", true: "of all"}[everyNode]]++
					mu.Unlock()
				}
				stop()
				audited := p.audit()
				mu.Lock()
				defer mu.Unlock()
				records += audited
			})
		}
	})
	t.Logf("power cuts: %v; acknowledged records sought on every replica: %d", tally, records)
	goleak.VerifyNone(t, before)
}

// pick takes each activity once, and then those more often that need no preparation.
func (p *plant) pick(cut, activities int) int {
	if cut < activities {
		return cut
	}
	return []int{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 5, 6}[p.random.IntN(18)]
}

func streams() []stream {
	return []stream{{"plain", 0, 40, 1}, {"plain", 1, 40, 1}, {"moving", 0, 100, 1}, {"alone", 0, 40, 1}, {"compacted", 0, 40, 20}}
}

func (p *plant) load() (stop func()) {
	for _, c := range []metadata.CreateTopic{
		{Name: "plain", Partitions: 2, Factor: 3, Settings: map[string]string{"segment.bytes": "200000"}},
		{Name: "moving", Factor: 2, Settings: map[string]string{"segment.bytes": "200000"}},
		// With one replica, no other can make up for what a cut has lost.
		{Name: "alone", Factor: 1, Settings: map[string]string{"segment.bytes": "200000"}},
		{Name: "compacted", Factor: 3, Settings: map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"}},
	} {
		c.ID = ids.Topic{c.Name[0]}
		p.check(p.propose(metadata.Command{CreateTopic: &c}))
	}
	var writing sync.WaitGroup
	stopping := make(chan struct{})
	for _, s := range streams() {
		client, seed := p.client(), p.random.Uint64()
		writing.Go(func() { p.write(client, s, seed, stopping) })
	}
	stop = sync.OnceFunc(func() { close(stopping); writing.Wait() })
	p.t.Cleanup(func() { p.cancel(); stop() })
	p.progress()
	return stop
}

// progress waits for a write to every partition.
func (p *plant) progress() {
	var counts []int
	for _, s := range streams() {
		counts = append(counts, p.count(s))
	}
	for i, s := range streams() {
		p.until("a write to "+s.name(), func() bool { return p.count(s) > counts[i] })
	}
}
