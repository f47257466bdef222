package drain

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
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
	// unanswered is since when the receiver has not mentioned the order, or zero if it has.
	unanswered time.Time
}

// round gives out one job's orders for one step. A grant that it does not renew is over.
type round struct {
	View
	old, grants map[grantKey]grant
	orders      map[ids.Node][]heartbeat.Order
}

func (rd round) order(c copying, leave int64) {
	g, sources := rd.old[c.key()], rd.sources(c.Partition)
	_, troubled := rd.trouble(c)
	if i := slices.Index(sources, g.source); i < 0 || troubled && rd.Now.Sub(g.since) > trySourceFor {
		g.source, g.since = sources[(i+1)%len(sources)], rd.Now
	}
	g.leave, g.unanswered = leave, cmp.Or(g.unanswered, rd.Now)
	if _, answered := rd.Board.Node(c.to).Copy(c.ID); answered {
		g.unanswered = time.Time{}
	}
	rd.grants[c.key()] = g
	rd.orders[c.to] = append(rd.orders[c.to], heartbeat.Order{Partition: c.ID, Source: g.source, Leave: leave})
}

// share lowers what the copies must leave, the first ones first, until due
// bytes are granted and not yet copied.
func (rd round) share(ready []copying, due, rate int64) {
	type standing struct {
		left, ahead int64
		granted     bool
	}
	copies := make([]standing, len(ready))
	for i, c := range ready {
		s := standing{left: rd.left(c)}
		// A grant stands, so that the copy follows live writes by itself. One that
		// is larger than the pace can owe was made at a higher rate, and is cut.
		if g, ok := rd.old[c.key()]; ok {
			s.ahead, s.granted = min(max(s.left-g.leave, 0), max(due, 0)), true
		}
		copies[i], due = s, due-s.ahead
	}
	// A job that whole batches have taken past its pace must leave that much more.
	// Else each live write, however small, would let another batch through.
	debt := max(-due, 0)
	// With few copies left, each takes more than its window rather than lose the pace.
	window := max(rate/sideBySide, due/int64(max(len(ready), 1)), 1)
	for i, c := range ready {
		s := copies[i]
		if c.planned || len(rd.orders[c.to]) >= maxOrders && !s.granted {
			continue
		}
		more := max(min(due, min(s.left, window)-s.ahead), 0)
		if due -= more; rate == units.Unlimited {
			rd.order(c, 0)
		} else if leave := s.left - s.ahead - more; more > 0 || leave == 0 {
			rd.order(c, leave)
		} else if s.granted {
			rd.order(c, leave+debt)
		}
	}
}

// probe orders the least that shows when a copy's trouble is over.
func (rd round) probe(troubled []copying) {
	for _, c := range troubled {
		rd.order(c, max(rd.left(c)-1, 0))
	}
}

// keepJoining renews the grants of copies that have the history, whose
// receivers then go on saying so.
func (rd round) keepJoining(ready []copying) {
	for _, c := range ready {
		if !c.planned && rd.copied(c) {
			rd.order(c, 0)
		}
	}
}
