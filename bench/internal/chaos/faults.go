package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
)

// kind is a kind of fault. Its inflict returns what undoes it.
type kind struct {
	name string
	// restarts marks a kind that may end its victim's process, and so never hits the witness or overlaps another of its like.
	restarts bool
	// bearable marks a kind that is not healed until every partition takes writes in spite of it, or status says why not.
	bearable bool
	// planned marks a kind that is an operator's ordinary work, and so may fail no transaction.
	planned bool
	// prepare, if set, runs before the step, while the cluster is healthy.
	prepare func(ctx context.Context, r *run, f fault) error
	inflict func(ctx context.Context, r *run, f fault) (heal func() error, err error)
}

type fault struct {
	kind
	victim, other *testbed.Node
	noise         uint64
	// sparesWitness is set after the first round.
	sparesWitness bool
}

// coin is one of the fault's 64 seeded tosses.
func (f fault) coin(toss int) bool { return f.noise>>toss&1 == 1 }

// The kinds that the plan treats specially.
const (
	killAll    = "kill-all"
	flipped    = "flip"
	noSpace    = "no-space"
	restoreAll = "restore-all"
	midForward = "mid-forward"
)

// A throttled link needs over a second for a drain's chunk, and five for the largest batch.
const throttledRate = 200_000

func kinds() []kind {
	return []kind{
		{name: "kill", restarts: true, inflict: func(_ context.Context, _ *run, f fault) (func() error, error) {
			f.victim.Kill()
			return f.victim.Launch, nil
		}},
		{name: killAll, restarts: true, inflict: func(_ context.Context, r *run, _ fault) (func() error, error) {
			r.cluster.KillAll()
			return r.launchAll, nil
		}},
		{name: "stop", restarts: true, planned: true, inflict: func(ctx context.Context, _ *run, f fault) (func() error, error) {
			return f.victim.Launch, f.victim.Stop(ctx)
		}},
		{name: midForward, restarts: true, inflict: killInMidForward},
		{name: "wipe", restarts: true, inflict: func(_ context.Context, _ *run, f fault) (func() error, error) {
			return f.victim.Launch, f.victim.Wipe()
		}},
		{name: "restore", restarts: true, prepare: backUp, inflict: restore},
		{name: restoreAll, restarts: true, prepare: backUp, inflict: restoreAfterPowerCut},
		{name: "full-disk", restarts: true, inflict: fillDisk},
		{name: noSpace, restarts: true, bearable: true, inflict: fillFileSystem},
		{name: "few-files", bearable: true, inflict: crowdNode},
		{name: flipped, restarts: true, inflict: flipBytes},
		{name: "freeze", inflict: func(_ context.Context, _ *run, f fault) (func() error, error) {
			f.victim.Freeze()
			return func() error { f.victim.Thaw(); return nil }, nil
		}},
		{name: StoreDown, inflict: hideStore},
		{name: "cut", inflict: link((*proxy.Network).Cut)},
		{name: "one-way", inflict: link((*proxy.Network).StallOneWay)},
		{name: "slow", inflict: link(func(n *proxy.Network, l proxy.Link) func() { return n.Slow(l, 100*time.Millisecond) })},
		{name: "isolate", inflict: link(func(n *proxy.Network, l proxy.Link) func() {
			return n.Stall(proxy.Link{From: l.From, To: proxy.Any})
		})},
		{name: "throttle", bearable: true, inflict: link(func(n *proxy.Network, l proxy.Link) func() {
			return n.Throttle(proxy.Link{From: proxy.Any, To: l.From}, throttledRate)
		})},
		{name: "relay", prepare: startSlowDrain, inflict: relay},
		{name: "no-dial", bearable: true, inflict: blockPort},
	}
}

// Kinds names the kinds of fault.
func Kinds() (names []string) {
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

// choose returns the named kinds, or for no name all that apply.
func choose(o Options) []kind {
	return slices.DeleteFunc(kinds(), func(k kind) bool {
		return len(o.Faults) > 0 && !slices.Contains(o.Faults, k.name) || k.name == StoreDown && !o.SharedStore
	})
}

// link makes a fault of the link from the victim to the other node.
func link(inflict func(*proxy.Network, proxy.Link) (heal func())) func(context.Context, *run, fault) (func() error, error) {
	return func(_ context.Context, r *run, f fault) (func() error, error) {
		heal := inflict(r.cluster.Network, proxy.Link{From: f.victim.ID, To: f.other.ID})
		return func() error { heal(); return nil }, nil
	}
}

// blockPort keeps the other nodes from dialling the victim, with either kind of firewall.
func blockPort(_ context.Context, r *run, f fault) (func() error, error) {
	block := r.cluster.Network.RejectDials
	if f.coin(0) {
		block = r.cluster.Network.SwallowDials
	}
	heal := block(f.victim.ID)
	return func() error { heal(); return nil }, nil
}

// launchAll starts the nodes that are not running.
func (r *run) launchAll() (err error) {
	for _, n := range r.cluster.Nodes() {
		if !n.Running() {
			err = errors.Join(err, n.Launch())
		}
	}
	return err
}

// fillDisk restarts the node with no more room than it already takes.
func fillDisk(_ context.Context, _ *run, f fault) (func() error, error) {
	n := f.victim
	n.Kill()
	used, err := n.DiskUse()
	n.Flags = []string{"--max-disk", fmt.Sprint(max(used, 1<<20), "B")}
	return func() error {
		if !n.Running() {
			return fmt.Errorf("node %d exited on a full disk:\n%s", n.ID, n.LogTail(20))
		}
		n.Kill()
		n.Flags = nil
		return n.Launch()
	}, errors.Join(err, n.Launch())
}

// flipBytes inverts a few bytes of a killed node's data, any byte as likely as another.
func flipBytes(_ context.Context, r *run, f fault) (func() error, error) {
	f.victim.Kill()
	r.damaged = true
	files, err := f.victim.Files()
	var total int64
	for _, size := range files {
		total += size
	}
	random := rand.New(rand.NewPCG(f.noise, 0))
	for flips := 0; flips < 3 && total > 0 && err == nil; flips++ {
		at := random.Int64N(total)
		for _, path := range slices.Sorted(maps.Keys(files)) {
			if at < files[path] {
				r.logf("flip byte %d of %s", at, strings.TrimPrefix(path, f.victim.Dir+"/"))
				err = flip(path, at)
				break
			}
			at -= files[path]
		}
	}
	return f.victim.Launch, err
}

func flip(path string, at int64) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var b [1]byte
	if _, err := f.ReadAt(b[:], at); err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{^b[0]}, at)
	return err
}
