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

	"github.com/ebb/ebb/bench/internal/await"
	"github.com/ebb/ebb/bench/internal/cluster"
	"github.com/ebb/ebb/bench/internal/proxy"
)

// kind is a kind of fault. Its inflict returns what undoes it.
type kind struct {
	name     string
	restarts bool
	inflict  func(ctx context.Context, r *run, f fault) (heal func() error, err error)
}

type fault struct {
	kind
	victim, other *cluster.Node
	noise         uint64
}

func kinds() []kind {
	return []kind{
		{"kill", true, func(_ context.Context, _ *run, f fault) (func() error, error) {
			f.victim.Kill()
			return f.victim.Launch, nil
		}},
		{"kill-all", true, func(_ context.Context, r *run, _ fault) (func() error, error) {
			r.cluster.KillAll()
			return func() (err error) {
				for _, n := range r.cluster.Nodes() {
					err = errors.Join(err, n.Launch())
				}
				return err
			}, nil
		}},
		{"stop", true, func(ctx context.Context, _ *run, f fault) (func() error, error) {
			return f.victim.Launch, f.victim.Stop(ctx)
		}},
		{"wipe", true, func(_ context.Context, _ *run, f fault) (func() error, error) {
			return f.victim.Launch, f.victim.Wipe()
		}},
		{"full-disk", true, fillDisk},
		{"flip", true, flipBytes},
		{"freeze", false, func(_ context.Context, _ *run, f fault) (func() error, error) {
			f.victim.Freeze()
			return func() error { f.victim.Thaw(); return nil }, nil
		}},
		{StoreDown, false, hideStore},
		link("cut", func(n *proxy.Network, l proxy.Link) func() { return n.Cut(l) }),
		link("one-way", func(n *proxy.Network, l proxy.Link) func() { return n.StallOneWay(l) }),
		link("slow", func(n *proxy.Network, l proxy.Link) func() { return n.Slow(l, 100*time.Millisecond) }),
		link("isolate", func(n *proxy.Network, l proxy.Link) func() { return n.Stall(proxy.Link{From: l.From, To: proxy.Any}) }),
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

func link(name string, inflict func(*proxy.Network, proxy.Link) (heal func())) kind {
	return kind{name, false, func(_ context.Context, r *run, f fault) (func() error, error) {
		heal := inflict(r.cluster.Network, proxy.Link{From: f.victim.ID, To: f.other.ID})
		return func() error { heal(); return nil }, nil
	}}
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

// plan is one step. It is drawn before the step and from the seed alone.
type plan struct {
	faults      []fault
	delay, hold time.Duration
	drain       int  // where to look for a node to drain, if none is leaving
	cancel      bool // a drain that is unfinished afterwards
}

func (p plan) String() string {
	var parts []string
	for _, f := range p.faults {
		switch f.name {
		case "kill-all", StoreDown:
			parts = append(parts, f.name)
		case "cut", "one-way", "slow":
			parts = append(parts, fmt.Sprintf("%s %d->%d", f.name, f.victim.ID, f.other.ID))
		default:
			parts = append(parts, fmt.Sprintf("%s %d", f.name, f.victim.ID))
		}
	}
	return fmt.Sprintf("%s for %.1fs", strings.Join(parts, " and "), p.hold.Seconds())
}

func (r *run) plan(firstRound bool) plan {
	p := plan{
		delay: time.Duration(r.random.Int64N(int64(2 * time.Second))),
		hold:  time.Duration(r.random.Int64N(int64(min(longestFault, max(r.Duration, time.Second))))),
		drain: r.random.IntN(nodes), cancel: r.random.IntN(6) == 0,
	}
	first := r.draw()
	for first.name == "kill-all" && !firstRound && len(r.kinds) > 1 {
		first = r.draw()
	}
	p.faults = []fault{first}
	// A second fault, where one is drawn that loses no data, overlaps the first.
	if second := r.draw(); !second.restarts && second.victim != first.victim && (second.name != StoreDown || first.name != StoreDown) {
		p.faults = append(p.faults, second)
	}
	return p
}

func (r *run) draw() fault {
	f := fault{kind: r.kinds[r.random.IntN(len(r.kinds))], noise: r.random.Uint64()}
	order, all := r.random.Perm(nodes), r.cluster.Nodes()
	f.victim, f.other = all[order[0]], all[order[1]]
	if f.name == "flip" {
		f.victim = r.fragile
	} else if f.restarts && f.victim == r.witness {
		f.victim = f.other
	}
	return f
}

func (r *run) suffer(ctx context.Context, p plan) error {
	var heals []func() error
	for _, f := range p.faults {
		heal, err := f.inflict(ctx, r, f)
		if err != nil {
			return err
		}
		r.Summary.Faults[f.name]++
		heals = append(heals, heal)
	}
	err := await.Sleep(ctx, p.hold)
	for _, heal := range heals {
		err = errors.Join(err, heal())
	}
	return err
}
