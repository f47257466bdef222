package membership

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

func TestEveryStartRegisters(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	start(h)
	first := h.Membership
	h.crash()
	start(h)
	if h.Node != 1 || h.Cluster != first.Cluster || h.Incarnation <= first.Incarnation {
		t.Errorf("node %d of %s, run %d, after run %d of %s", h.Node, h.Cluster, h.Incarnation, first.Incarnation, first.Cluster)
	}
	if first.Err() != nil {
		t.Errorf("a closed membership reports %v", first.Err())
	}
}

func TestIDsAreTheLowestNeverUsed(t *testing.T) {
	t.Parallel()
	founder := newHost(t)
	founder.config.ID = 2
	start(founder)
	a, b := newHost(t, founder), newHost(t, founder)
	a.config.Join[0] = " " + a.config.Join[0]
	start(a, b)
	if got := []ids.Node{founder.Node, min(a.Node, b.Node), max(a.Node, b.Node)}; !slices.Equal(got, []ids.Node{2, 1, 3}) {
		t.Errorf("got the ids %v", got)
	}
}

func TestTheFoundingRule(t *testing.T) {
	self := answer{asked: "me:1", self: true}
	empty := func(address, first string) answer {
		return answer{asked: address, card: card{Empty: true, PeerAddress: address, First: first}}
	}
	member := func(cluster string) answer { return answer{asked: "m:1", card: card{Cluster: cluster}} }
	silent := answer{asked: "s:1", err: errors.New("refused")}
	for name, c := range map[string]struct {
		answers []answer
		want    string
	}{
		"no list":                    {nil, "found"},
		"only itself":                {[]answer{self}, "found"},
		"first, and all are empty":   {[]answer{self, empty("b:1", "me:1")}, "found"},
		"first, and one is silent":   {[]answer{self, empty("b:1", "me:1"), silent}, "wait"},
		"first, but wiped":           {[]answer{self, silent, member("x")}, "join x"},
		"second":                     {[]answer{empty("z:1", "z:1"), self}, "wait"},
		"not in the list":            {[]answer{empty("z:1", "me:1")}, "wait"},
		"both first, the other wins": {[]answer{self, empty("a:1", "a:1")}, "wait"},
		"both first, this one wins":  {[]answer{self, empty("z:1", "z:1")}, "found"},
		"the other has no list":      {[]answer{self, empty("z:1", "")}, "wait"},
		"two clusters":               {[]answer{member("x"), member("y")}, "fail"},
	} {
		chosen, err := choose(c.answers, "me:2")
		got := "found"
		switch {
		case err != nil:
			got = "fail"
		case chosen.cluster != "":
			got = "join " + chosen.cluster
		case chosen.waitingFor != "":
			got = "wait"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAllReturnFromAPowerCutAtNewAddresses(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	learner := newHost(t, a)
	start(learner)
	all := []*host{a, b, c, learner}
	for _, h := range all {
		h.crash()
	}
	for _, h := range all {
		h.move()
	}
	for _, h := range all {
		h.joins(a, b, c)
	}
	start(all...)
	if nodes := len(learner.Quorum.State().Nodes); nodes != 4 || learner.Node != 4 {
		t.Errorf("%d nodes, and the fourth is node %d", nodes, learner.Node)
	}
}

func TestAllMoveOneByOneWithoutAList(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	for _, h := range []*host{b, c, a} {
		h.stop()
		h.move()
		h.joins()
		start(h)
	}
}

func TestANodeSaysWhomItWaitsFor(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	a.crash()
	b.crash()
	c.crash()
	a.launch()
	a.awaitLog("nodes [2 3] do not answer")
	start(b)
	a.mustConnect()
}

func TestAWipedFounderRejoins(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	old := a.member()
	a.stop()
	a.wipe()
	a.config.ID = 1
	start(a)
	if a.Cluster != b.Cluster || a.Node != 1 || a.member() == old {
		t.Errorf("node %d of cluster %s, member %d (was %d)", a.Node, a.Cluster, a.member(), old)
	}
	awaitVoters(a, b, c)
}

func TestAWipedFounderWithoutAListIsStopped(t *testing.T) {
	t.Parallel()
	a, b, _ := trio(t)
	a.stop()
	a.wipe()
	a.joins()
	a.launch()
	err := a.outcome()
	if err == nil {
		a.mustEnd(ErrForeign)
		err = a.Err()
	}
	if !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "--id 1 and --join") || b.Err() != nil {
		t.Errorf("the new founder says %v, the old cluster %v", err, b.Err())
	}
}

func TestMistakesWithADirectory(t *testing.T) {
	t.Parallel()
	h, other := newHost(t), newHost(t)
	start(h, other)
	if _, err := h.open(h.fs); !errors.Is(err, ErrLocked) {
		t.Errorf("a second process on the directory: %v", err)
	}
	h.stop()

	h.config.ID = 7
	h.mustFail("--id is 7, but /var/ebb belongs to node 1")
	h.config.ID = 0
	h.joins(other)
	if err := h.failure("is in cluster"); !errors.Is(err, ErrForeign) {
		t.Errorf("a directory from another cluster: %v", err)
	}
	h.config.Join = []string{"no-port"}
	h.mustFail(`"no-port" is not of the form HOST:PORT`)
	h.joins()

	h.overwrite("/var/ebb/identity.json", `{"format": 3}`)
	h.mustFail("newer version of ebb")
	h.overwrite("/var/ebb/identity.json", "\x00\x00")
	start(h) // the metadata has the identity too
	h.stop()

	h.damageLog()
	h.mustFail("restore the data directory from a backup")
	if aside := h.setAside(); aside != 0 {
		t.Errorf("the only copy of the metadata was set aside")
	}
}

func (h *host) overwrite(path, content string) {
	file, err := h.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err == nil {
		_, err = file.Write([]byte(content))
	}
	if err != nil || file.Close() != nil {
		h.t.Fatal(err)
	}
}

func (h *host) named(dir, prefix string) []string {
	names, err := h.fs.List(dir)
	if err != nil {
		h.t.Fatal(err)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (h *host) setAside() int { return len(h.named("/var/ebb", "metadata.set-aside")) }

func (h *host) damageLog() {
	for _, name := range h.named("/var/ebb/metadata", "MANIFEST") {
		h.overwrite("/var/ebb/metadata/"+name, "not a manifest at all")
	}
}

func TestADamagedLogIsSetAside(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	id, old := c.Node, c.member()
	c.stop()
	c.damageLog()
	c.joins()
	start(c)
	if c.Node != id || c.member() == old || c.setAside() != 1 {
		t.Errorf("node %d (was %d), member %d (was %d), %d set aside", c.Node, id, c.member(), old, c.setAside())
	}
	awaitVoters(a, b, c)
}

func TestALogThatLostItsTailIsSetAside(t *testing.T) {
	t.Parallel()
	a := newHost(t)
	b := newHost(t, a)
	start(a, b)
	earlier := b.fs.CrashClone(vfs.CrashCloneCfg{})
	for range 3 {
		b.propose(metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: 1}})
	}
	b.stop()
	b.fs = earlier
	start(b)
	if b.Node != 2 || b.setAside() != 1 || b.Quorum.State().NextProducerID != a.Quorum.State().NextProducerID {
		t.Errorf("node %d, %d set aside", b.Node, b.setAside())
	}
}

func isKind(err error, kind metadata.ErrorKind) bool {
	refusal, ok := errors.AsType[*metadata.Error](err)
	return ok && refusal.Kind == kind
}

func TestASecondProcessWithOneIDIsRefused(t *testing.T) {
	t.Parallel()
	a := newHost(t)
	b := newHost(t, a)
	start(a, b)
	fresh, copied := newHost(t, a), newHost(t)
	fresh.config.ID = b.Node
	copied.fs, copied.records = b.fs.CrashClone(vfs.CrashCloneCfg{}), new(*b.records)
	for _, h := range []*host{fresh, copied} {
		if err := h.failure("node 2 is running already"); !isKind(err, metadata.InUse) {
			t.Errorf("got %#v", err)
		}
	}
	b.propose(metadata.Command{Unfence: &metadata.Process{Node: b.Node, Incarnation: b.Incarnation}})

	fresh.config.ID = 0
	if start(fresh); fresh.Node != 3 {
		t.Errorf("without --id it became node %d", fresh.Node)
	}
}

func TestASilentNodeKeepsItsIDUntilFencedAndItsDirectoryCanReturn(t *testing.T) {
	t.Parallel()
	a := newHost(t)
	old, replacement := newHost(t, a), newHost(t, a)
	start(a, old)
	old.stop()
	replacement.config.ID = old.Node
	replacement.launch()
	replacement.awaitLog("is silent, to time out")
	a.fence(old)
	replacement.mustConnect()

	old.mustFail("node 2 is running already")
	replacement.stop()
	a.fence(replacement)
	start(old)
}

func TestASupersededRunEnds(t *testing.T) {
	t.Parallel()
	a := newHost(t)
	b := newHost(t, a)
	start(a, b)
	a.propose(metadata.Command{Register: &metadata.Register{Node: b.Node, Member: 99, Disk: 99, Dead: b.Incarnation, PeerAddress: newSocket(t).address(), Release: release.This()}})
	b.mustEnd(ErrSuperseded)
}

func TestARemovedNodeIsToldWhy(t *testing.T) {
	t.Parallel()
	a := newHost(t)
	away := newHost(t, a)
	start(a, away)
	away.stop()
	a.propose(metadata.Command{Remove: &metadata.Remove{Node: away.Node}})
	await.Eventually(t, "its seat to go", func() bool { return len(a.Quorum.State().Learners) == 0 })
	away.mustFail("node 2 was removed from the cluster; to join afresh")
	away.wipe()
	away.config.ID = 2
	away.mustFail("node 2 was removed")

	away.config.ID = 0
	start(away)
	a.propose(metadata.Command{Remove: &metadata.Remove{Node: 3}})
	await.Eventually(t, "the running node to end", func() bool { return isKind(away.Err(), metadata.Removed) })
}

// powerCuts runs a host's first start, and returns its disk as a power cut before each sync would leave it.
func powerCuts(h *host) []*vfs.MemFS {
	var mu sync.Mutex
	var disks []*vfs.MemFS
	h.launchOn(errorfs.Wrap(h.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			mu.Lock()
			defer mu.Unlock()
			disks = append(disks, h.fs.CrashClone(vfs.CrashCloneCfg{}))
		}
		return nil
	})))
	h.mustConnect()
	h.stop()
	return disks
}

func TestFoundingSurvivesAPowerCutAtAnyPoint(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, h.fs = range powerCuts(h) {
		start(h)
		if h.stop(); h.Node != 1 || !h.joiner.who().Founder {
			t.Fatalf("it is %+v", h.joiner.who())
		}
	}
}

func TestJoiningSurvivesAPowerCutAtAnyPoint(t *testing.T) {
	t.Parallel()
	for cut, reached := 1, true; reached; cut++ {
		t.Run(fmt.Sprint(cut), func(t *testing.T) {
			a := newHost(t)
			b := newHost(t, a)
			start(a)
			// The sync waits until the cluster has stopped, which so hears of nothing after the cut.
			var mu sync.Mutex
			var survives *vfs.MemFS
			syncs, frozen, thaw := 0, make(chan struct{}), make(chan struct{})
			b.launchOn(errorfs.Wrap(b.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if (op.Kind != errorfs.OpFileSync && op.Kind != errorfs.OpFileSyncData) || !b.opened.Load() {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				if syncs++; syncs == cut {
					survives = b.fs.CrashClone(vfs.CrashCloneCfg{})
					close(frozen)
					<-thaw
				}
				return nil
			})))
			select {
			case <-frozen:
			case err := <-b.connected:
				if reached = false; err != nil {
					t.Error(err)
				}
			}
			a.stop()
			close(thaw)
			if b.stop(); !reached {
				return
			}
			b.fs = survives
			start(a, b)
			if nodes := len(b.Quorum.State().Nodes); b.Node != 2 || nodes != 2 {
				t.Errorf("node %d of %d", b.Node, nodes)
			}
		})
	}
}
