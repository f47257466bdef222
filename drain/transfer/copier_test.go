package transfer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// bench is a Copier without workers, on a made-up clock. The test plays the worker's part.
type bench struct {
	*Copier
	pull    *pull
	givenUp error
}

func newBench(t *testing.T) *bench {
	transport := peer.New(peer.Config{})
	t.Cleanup(transport.Close)
	return &bench{Copier: NewCopier(nil, transport)}
}

func (b *bench) order(source ids.Node) { b.Order([]heartbeat.Order{{Source: source}}) }

func (b *bench) begin() {
	t, now := b.ordered[0], time.Now()
	b.pull = &pull{order: t.Order, patience: b.patience, began: now, heardAt: now, giveUp: func(err error) { b.givenUp = err }}
	b.pull.admitted.Store(true)
	t.pull, b.givenUp = b.pull, nil
}

func TestAPullOutlastsItsOrderWhileBytesArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.order(1)
		b.begin()
		for second := range 600 {
			time.Sleep(time.Second)
			b.pull.arrived, b.pull.heardAt = b.pull.arrived+1, time.Now()
			if second%5 == 0 { // so the order lapses, and comes back with another source
				b.order(ids.Node(1 + second%2))
			}
			for _, progress := range b.Progress() {
				if progress.Trouble != "" || progress.Arriving != b.pull.arrived {
					t.Fatalf("after %d s the progress is %+v", second, progress)
				}
			}
			if b.givenUp != nil || b.tasks[ids.Partition{}].pull != b.pull {
				t.Fatalf("after %d s the pull is lost: %v", second, b.givenUp)
			}
		}
	})
}

func TestASourceThatIsSlowToBeginGetsLongerEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		for _, patience := range []time.Duration{firstPatience, 2 * firstPatience, 4 * firstPatience} {
			b.order(1)
			b.begin()
			time.Sleep(patience)
			b.order(2)
			if b.givenUp != nil {
				t.Fatalf("given up after %s", patience)
			}
			time.Sleep(time.Millisecond)
			if trouble := b.Progress()[0].Trouble; b.givenUp == nil || trouble != "nothing comes from node 1" {
				t.Fatalf("after over %s the trouble is %q, and the pull has ended with %v", patience, trouble, b.givenUp)
			}
		}
	})
}

func TestAStreamGoesOnOnlyWhileItsOrderAllowsIt(t *testing.T) {
	first := heartbeat.Order{Source: 1, Leave: 1000, Grain: 100}
	for name, c := range map[string]struct {
		orders []heartbeat.Order
		after  time.Duration
		goesOn bool
	}{
		"the pace moves on":       {orders: []heartbeat.Order{{Source: 1, Leave: 500, Grain: 100}}, goesOn: true},
		"it owes part of a table": {orders: []heartbeat.Order{{Source: 1, Leave: 1100, Grain: 100}}, goesOn: true},
		"the rate is lowered":     {orders: []heartbeat.Order{{Source: 1, Leave: 1100, Grain: 10}}},
		"another source":          {orders: []heartbeat.Order{{Source: 2, Leave: 1000, Grain: 100}}},
		"a pause":                 {},
		"a silent controller":     {orders: []heartbeat.Order{first}, after: ordersHold + time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t)
			b.Order([]heartbeat.Order{first})
			b.begin()
			task := b.ordered[0]
			b.Order(c.orders)
			time.Sleep(c.after)
			if got := b.noteChunk(task, b.pull, 2000, true); got != c.goesOn || task.left != 2000 {
				t.Errorf("%s: the stream goes on: %v, with %d bytes left", name, got, task.left)
			}
		})
	}
}
