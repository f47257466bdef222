package sim

import (
	"sort"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/protocol"
)

// growth is when a ledger came to an end.
type growth struct {
	at  time.Duration
	end ids.Offset
}

// endBefore is where the ledger ended some time ago, or 0 if records have been given up since.
func (l *ledger) endBefore(ago time.Duration) ids.Offset {
	later := sort.Search(len(l.growth), func(i int) bool { return l.growth[i].at >= l.w.now-ago })
	if later == 0 {
		return 0
	}
	return l.growth[later-1].end
}

// readNearby has a consumer in some rack ask a leader where to read. One in two still goes where it was sent long ago.
func (w *world) readNearby() {
	l, near := w.anyUsersLedger(), pick(w, w.machines...)
	if w.oneIn(2) {
		w.readFromFollower(l, near.process)
		return
	}
	w.atLeader(l, func(p *process, t *protocol.Tenure) {
		offset := p.disk.find(l.id).anyBoundary()
		n := t.Refer(near.rack, offset)
		if n == ids.NoNode {
			return
		}
		w.counts[referrals]++
		state := p.set.State()
		_, part := state.Partition(l.id)
		if node := state.Node(n); node.Rack != near.rack || node.Draining || node.Stopping || !part.ISR.Has(n) {
			w.fail("a consumer is referred only to a current follower in its rack that stays", "node %d, and %s", n, w.describe(part))
		}
		w.readFromFollower(l, w.machine(n).process)
	})
}

func (w *world) readFromFollower(l *ledger, p *process) {
	if p == nil || p.set == nil {
		return
	}
	w.after(w.upTo(w.latency), p, func() {
		r := p.set.Replica(l.id)
		if r == nil {
			return
		}
		following, err := r.Follow(ids.NoEpoch, p.monotonic())
		if err != nil {
			p.renew()
			return
		}
		held := p.disk.find(l.id)
		p.checkMayServe(held)
		generation := held.generation
		held.serveAsFollower(following, generation)
		// The request waits for records, or its read for the disk.
		w.after(w.spell(), p, func() { held.serveAsFollower(following, generation) })
	})
}

// checkMayServe is called when a follower takes a request.
func (p *process) checkMayServe(held *log) {
	w, l := p.w, held.ledger
	if !p.set.State().Level.Has(release.FollowerReads) {
		w.fail("no follower serves at level 1", "%v does", held)
	}
	// The tenth is for clocks that tick at different rates.
	due := l.endBefore(protocol.FollowFor * 11 / 10)
	if held.end < due && !l.open && !l.deleted && !w.hasLost(p.id, l.id) {
		w.fail("a follower that was left behind stops serving", "%v lacks offset %d", held, due-1)
	}
}

// serveAsFollower checks an answer to a request that found the log in some generation.
func (l *log) serveAsFollower(following *protocol.Following, generation int) {
	w, ledger := l.ledger.w, l.ledger
	o, err := following.Offsets()
	if err != nil {
		w.counts[endedFollowings]++
		return
	}
	w.counts[followerReads]++
	if l.generation != generation {
		w.fail("no log is cut or reset under a follower's reader", "%v was", l)
	}
	last := o.Committed - 1
	judged := last >= l.start && ledger.whole() && ledger.producer != nil
	if judged && !ledger.has(l.epochs.At(last), last) {
		w.fail("a follower serves only committed records", "%v serves offset %d", l, last)
	}
	if w.transacting {
		from := pick(w, l.anyBoundary(), o.Stable-ids.Offset(w.IntN(20)))
		l.fetch(max(from, o.Start, l.start), o.Stable)
	}
}
