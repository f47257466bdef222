package drain

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/pulse"
	"github.com/ebb/ebb/internal/units"
)

const (
	// maxOrders bounds one receiver's orders, and with that the size of heartbeats.
	maxOrders = 512
	// One copy is granted no more than this share of a second ahead of where it
	// is. So when one cannot keep the pace alone, the next ones run beside it.
	sideBySide = 4
	// trySourceFor is how long a copy in trouble stays with one source.
	trySourceFor = 2 * time.Second
)

type grantKey struct {
	ids.Partition
	to ids.Node
}

func (c copying) key() grantKey { return grantKey{c.ID, c.to} }

// grant is how far a copy may go.
type grant struct {
	leave  int64
	source ids.Node
	since  time.Time // that source
}

func (r *run) order(v View, c copying, leave int64, grants map[grantKey]grant, orders map[ids.Node][]pulse.Order) {
	g, sources := r.grants[c.key()], v.sources(c.Partition)
	if _, troubled := v.trouble(c); !sources.Has(g.source) {
		g.source, g.since = sources[0], v.Now
	} else if troubled && v.Now.Sub(g.since) > trySourceFor {
		for i, n := range sources {
			if n == g.source {
				g.source, g.since = sources[(i+1)%len(sources)], v.Now
				break
			}
		}
	}
	g.leave = leave
	grants[c.key()] = g
	orders[c.to] = append(orders[c.to], pulse.Order{Partition: c.ID, Source: g.source, Leave: leave})
}

// share lowers what the copies must leave, the first ones first, until the
// job's backlog is what the pace asks for.
func (r *run) share(v View, ready []copying, orders map[ids.Node][]pulse.Order) {
	backlog := v.backlog(r.survey)
	due := backlog - r.pacer.step(v, r.job, backlog)
	window := r.pacer.rate / sideBySide
	lefts, leaves := make([]int64, len(ready)), make([]int64, len(ready))
	for i, c := range ready {
		lefts[i] = v.left(c)
		if leaves[i] = lefts[i]; r.has(c) {
			leaves[i] = min(lefts[i], r.grants[c.key()].leave)
		}
		due -= lefts[i] - leaves[i]
	}
	old := r.grants
	r.probe(v, orders)
	grants := r.grants
	r.grants = old
	for i, c := range ready {
		if c.planned || len(orders[c.to]) >= maxOrders && !r.has(c) {
			continue
		}
		more := max(min(due, leaves[i], window-(lefts[i]-leaves[i])), 0)
		if r.pacer.rate == units.Unlimited {
			more = leaves[i]
		}
		due -= more
		if leave := leaves[i] - more; more > 0 || leave == 0 || r.has(c) {
			r.order(v, c, leave, grants, orders)
		}
	}
	r.grants = grants
}

func (r *run) has(c copying) bool {
	_, ok := r.grants[c.key()]
	return ok
}

// probe takes back every grant but for the least that shows when a copy's
// trouble is over, or that a finished copy has joined.
func (r *run) probe(v View, orders map[ids.Node][]pulse.Order) {
	grants := map[grantKey]grant{}
	for _, c := range r.copies {
		if !r.has(c) {
			continue
		}
		if _, stuck := v.obstacle(c); stuck {
			continue
		}
		if _, troubled := v.trouble(c); troubled {
			r.order(v, c, max(v.left(c)-1, 0), grants, orders)
		} else if r.blocked && v.copied(c) {
			r.order(v, c, 0, grants, orders)
		}
	}
	r.grants = grants
}

// finishAll orders copies without a pace.
func (r *run) finishAll(v View, ready []copying, orders map[ids.Node][]pulse.Order) {
	grants := map[grantKey]grant{}
	for _, c := range ready {
		r.order(v, c, 0, grants, orders)
	}
	r.grants = grants
}
