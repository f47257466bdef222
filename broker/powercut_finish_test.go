package broker

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/release"
)

var finishCuts = flag.Int("finish-cuts", 0, "how many clusters TestAPowerCutInAClusterThatFinishes cuts, each at the next moment (default: one)")

// finishAgain is what an operator does after a finish whose outcome is not known.
func finishAgain(t *testing.T, admin *client.Client) {
	t.Helper()
	if got, err := admin.FinishUpgrade(t.Context(), false); err != nil || got.Level != 2 {
		t.Fatalf("the second finish: %+v, %v", got, err)
	}
}

// remainsOfAFinish returns what a power cut would leave at each moment of a lone node's finish, without and with what is not synced.
func remainsOfAFinish(t *testing.T, dir string) (remains []*vfs.MemFS) {
	mem := vfs.NewCrashableMem()
	_, err := vfs.Clone(vfs.Default, mem, unpack(t, "testdata/format-1.zip"), dir, vfs.CloneSync)
	succeed(t, err)
	root, err := mem.OpenDir("/")
	succeed(t, err)
	succeed(t, root.Sync())
	succeed(t, root.Close())

	var mu sync.Mutex
	var finishing atomic.Bool
	o := openOn(t, &disk{MemFS: mem, watch: func(moment) {
		mu.Lock()
		defer mu.Unlock()
		if finishing.Load() {
			everything := vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 0))}
			remains = append(remains, mem.CrashClone(vfs.CrashCloneCfg{}), mem.CrashClone(everything))
		}
	}}, dir)
	finishing.Store(true)
	mustFinish(t, o.admin)
	finishing.Store(false)
	succeed(t, o.node.Close())
	return remains
}

func TestAPowerCutAtEachMomentOfAFinishIsHarmless(t *testing.T) {
	t.Parallel()
	const dir = "/data"
	seen := map[[3]release.Level]int{}
	for i, remains := range remainsOfAFinish(t, dir) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			identity, records := formatsOf(t, remains, dir)
			o := openOn(t, remains, dir)
			level := stateOf(o.node).Level
			seen[[3]release.Level{level, identity, records}]++
			mustBeAt(t, level, o.node)
			o.checkContents()
			finishAgain(t, o.admin)
			mustBeAt(t, 2, o.node)
			o.checkProducer()
		})
	}
	// The metadata rises first, then the identity, and then the records. No other order may ever be on the disk.
	stages := [][3]release.Level{{1, 1, 1}, {2, 1, 1}, {2, 2, 1}, {2, 2, 2}}
	for _, stage := range stages {
		if seen[stage] == 0 || len(seen) != len(stages) {
			t.Fatalf("the cuts left these levels of metadata, identity and records: %v", seen)
		}
	}
}

// finishMoments is about how many moments three nodes have in a finish.
const finishMoments = 40

func TestAPowerCutInAClusterThatFinishes(t *testing.T) {
	t.Parallel()
	for i := range cmp.Or(*finishCuts, 1) {
		// The first cut comes after the commit, while the directories are being marked.
		spare, everyNode := (i+8)%finishMoments, i/finishMoments%2 == 0
		t.Run(fmt.Sprintf("moment=%d,all=%v", spare, everyNode), func(t *testing.T) {
			t.Parallel()
			p := newPlantOf(t, uint64(i), older)
			stop := p.load()
			for _, m := range p.machines {
				m.cfg.release = newer
			}
			cutPower(vfs.CrashCloneCfg{}, p.machines)
			p.boot(p.buryTheDead()...)
			p.progress()

			p.cutAFinish(spare, everyNode)
			p.boot(p.buryTheDead()...)
			p.progress()
			finishAgain(t, newAdminClient(t, p.machines[0].cfg.Listen))
			for _, m := range p.machines {
				p.until("every node to reach level 2", func() bool { return stateOf(m.node).Level == 2 })
				mustBeAt(t, 2, m.node)
			}
			stop()
			p.audit()
		})
	}
}

// cutAFinish cuts the power after so many moments of a finish, or at its end if it has fewer.
func (p *plant) cutAFinish(spare int, everyNode bool) {
	finishing := func(_ *machine, at moment) bool { return at.in("/metadata/") || at.savesLevel() }
	t := &trap{activity: activity{does: finishing}, all: everyNode}
	t.spare.Store(int64(spare))
	t.armed.Store(true)
	p.trap.Store(t)

	ctx, cancel := context.WithCancel(p.ctx)
	admin := newAdminClient(p.t, p.machines[0].cfg.Listen)
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = admin.FinishUpgrade(ctx, false) // The cut may leave it unanswered.
	}()
	p.until("the cut, or the end of the finish", func() bool { return t.sprung.Load() || await.IsClosed(answered) })
	t.once.Do(func() { cutPower(t.kept, p.machines) })
	cancel()
	<-answered
}
