package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/await"
)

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
		case killAll, StoreDown, "relay", midForward:
			parts = append(parts, f.name)
		case "cut", "one-way", "slow":
			parts = append(parts, fmt.Sprintf("%s %d->%d", f.name, f.victim.ID, f.other.ID))
		default:
			parts = append(parts, fmt.Sprintf("%s %d", f.name, f.victim.ID))
		}
	}
	return fmt.Sprintf("%s for %.1fs", strings.Join(parts, " and "), p.hold.Seconds())
}

func (r *run) plan(mayKillAll bool) plan {
	p := plan{
		delay: time.Duration(r.random.Int64N(int64(2 * time.Second))),
		hold:  time.Duration(r.random.Int64N(int64(min(longestFault, max(r.Duration, time.Second))))),
		drain: r.random.IntN(nodes), cancel: r.random.IntN(6) == 0,
	}
	dealt := r.deal()
	for dealt.name == killAll && !mayKillAll && len(r.kinds) > 1 {
		dealt = r.deal()
	}
	first := r.aim(dealt, mayKillAll)
	p.faults = []fault{first}
	// A second fault, where one is drawn that loses no data, overlaps the first.
	kinds := r.inflictable()
	second := r.aim(kinds[r.random.IntN(len(kinds))], mayKillAll)
	storeTwice := first.name == StoreDown && second.name == StoreDown
	light := !second.restarts && second.prepare == nil
	if light && second.victim != first.victim && !storeTwice && first.name != restoreAll {
		p.faults = append(p.faults, second)
	}
	return p
}

// deal returns every kind once before any comes again, so that a short run sees many.
// The kill in mid-forward comes first, since no other kind shows that the cluster forwards at all.
func (r *run) deal() kind {
	if len(r.deck) == 0 {
		r.deck = r.inflictable()
		r.random.Shuffle(len(r.deck), func(i, j int) { r.deck[i], r.deck[j] = r.deck[j], r.deck[i] })
		if i := slices.IndexFunc(r.deck, func(k kind) bool { return k.name == midForward }); i > 0 {
			r.deck[0], r.deck[i] = r.deck[i], r.deck[0]
		}
	}
	top := r.deck[0]
	r.deck = r.deck[1:]
	return top
}

func (r *run) aim(k kind, mayKillAll bool) fault {
	f := fault{kind: k, noise: r.random.Uint64(), sparesWitness: !mayKillAll}
	order, all := r.random.Perm(nodes), r.cluster.Nodes()
	f.victim, f.other = all[order[0]], all[order[1]]
	switch {
	case f.name == flipped:
		f.victim = r.fragile
	case f.name == noSpace:
		f.victim = r.cramped
	case f.restarts && f.victim == r.witness:
		f.victim = f.other
	}
	return f
}

func (r *run) suffer(ctx context.Context, p plan) error {
	var heals []func() error
	bearable := true
	for _, f := range p.faults {
		if !f.planned {
			r.load.disturb()
		}
		heal, err := f.inflict(ctx, r, f)
		if errors.Is(err, errVictimDown) {
			continue
		}
		if err != nil {
			return err
		}
		r.Summary.Faults[f.name]++
		heals = append(heals, heal)
		bearable = bearable && f.bearable
	}
	err := await.Sleep(ctx, p.hold)
	if err == nil && bearable {
		err = r.borne(ctx)
	}
	for _, heal := range heals {
		err = errors.Join(err, heal())
	}
	return err
}
