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
	// sideBySide divides a second's worth of bytes into the most that one copy is granted ahead of where it is.
	// So when one copy cannot keep the pace alone, the next ones go on beside it.
	sideBySide = 4
	// grains divides a second's worth of bytes into the most by which a copy may run ahead, to take a stored table whole.
	grains = 20
	// trySourceFor is how long a copy in trouble stays with one source.
	trySourceFor = 2 * time.Second
)

// copyKey names one node's copy of a partition.
type copyKey struct {
	ids.Partition
	to ids.Node
}

func (c copying) key() copyKey { return copyKey{c.ID, c.to} }

// grant is how far a copy may go.
type grant struct {
	// leave is how many bytes the copy must leave at its source.
	leave  int64
	source ids.Node
	// chosenAt is when that source was chosen.
	chosenAt time.Time
	// unanswered is since when the receiver has not mentioned the order, or zero if it has.
	unanswered time.Time
}

// round gives out one job's orders for one step. A grant that it does not renew is over.
type round struct {
	View
	// old are the grants of the step before.
	old    map[copyKey]grant
	grants map[copyKey]grant
	orders map[ids.Node][]heartbeat.Order
}

// order renews a copy's grant and orders the copy. It turns to the next source if the last one is gone or keeps failing.
func (rd round) order(c copying, leave, grain int64) {
	g := rd.old[c.key()]
	sources := rd.sources(c.Partition)
	i := slices.Index(sources, g.source)
	_, troubled := rd.trouble(c)
	keepsFailing := troubled && rd.Now.Sub(g.chosenAt) > trySourceFor
	if i < 0 || keepsFailing {
		g.source = sources[(i+1)%len(sources)]
		g.chosenAt = rd.Now
	}
	g.leave = leave
	g.unanswered = cmp.Or(g.unanswered, rd.Now)
	if _, answered := rd.Board.Node(c.to).Copy(c.ID); answered {
		g.unanswered = time.Time{}
	}
	rd.grants[c.key()] = g
	rd.orders[c.to] = append(rd.orders[c.to], heartbeat.Order{Partition: c.ID, Source: g.source, Leave: leave, Grain: grain})
}

// allowance is what a job may do in one step.
type allowance struct {
	// due is how many bytes may be granted and not yet copied. It does not count if rate is units.Unlimited.
	due, rate int64
	// begin is how many copies may get their first grant.
	begin int
}

// share lowers what the copies must leave, the first ones first, until the allowance is spent. It returns how many it has begun.
func (rd round) share(ready []copying, may allowance) (begun int) {
	due, rate := may.due, may.rate
	type standing struct {
		left int64
		// ahead is how much of that the copy has been granted already.
		ahead   int64
		granted bool
	}
	copies := make([]standing, len(ready))
	for i, c := range ready {
		s := standing{left: rd.left(c)}
		// A grant stands, so that the copy follows live writes by itself. One that
		// is larger than the pace can owe was made at a higher rate, and is cut.
		if g, ok := rd.old[c.key()]; ok {
			s.ahead = min(max(s.left-g.leave, 0), max(due, 0))
			s.granted = true
		}
		copies[i] = s
		due -= s.ahead
	}
	// A job that whole batches have taken past its pace must leave that much more.
	// Else each live write, however small, would let another batch through.
	debt := max(-due, 0)
	// With few copies left, each takes more than its window rather than lose the pace.
	window := max(rate/sideBySide, due/int64(max(len(ready), 1)), 1)
	for i, c := range ready {
		s := copies[i]
		receiverIsBusy := !s.granted && len(rd.orders[c.to]) >= maxOrders
		tooSoon := !s.granted && begun >= may.begin
		if c.planned || receiverIsBusy || tooSoon {
			continue
		}
		more := max(min(due, min(s.left, window)-s.ahead), 0)
		due -= more
		leave := s.left - s.ahead - more
		switch {
		case rate == units.Unlimited:
			rd.order(c, 0, 0)
		case more > 0 || leave == 0:
			rd.order(c, leave, rate/grains)
		case s.granted:
			rd.order(c, leave+debt, rate/grains)
		default:
			continue
		}
		if !s.granted {
			begun++
		}
	}
	return begun
}

// probe orders the least that shows when a copy's trouble is over.
func (rd round) probe(troubled []copying) {
	for _, c := range troubled {
		rd.order(c, max(rd.left(c)-1, 0), 0)
	}
}

// keepJoining renews the grants of copies that have the history, whose
// receivers then go on saying so.
func (rd round) keepJoining(ready []copying) {
	for _, c := range ready {
		if !c.planned && rd.copied(c) {
			rd.order(c, 0, 0)
		}
	}
}
