package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

// anyBoundary returns the end of a committed batch, often the last.
func (l *log) anyBoundary() ids.Offset {
	w, committed := l.ledger.w, l.batches[:len(l.batches)-len(l.from(l.committed))]
	if len(committed) == 0 || w.oneIn(2) {
		return l.committed
	}
	return pick(w, committed...).NextOffset()
}

func (w *world) trim() {
	l := w.ledger(w.anyPartition().ID)
	w.atLeader(l, func(p *process, t *protocol.Tenure) {
		start := p.disk.find(l.id).anyBoundary()
		if p.set.Replica(l.id).Status().Config.Delete {
			p.trimTo(l, t, start)
		}
	})
}

func (p *process) trimTo(l *ledger, t *protocol.Tenure, start ids.Offset) {
	l.trimmed = max(l.trimmed, start)
	if p.set.Replica(l.id).Status().Config.Remote {
		p.archive(t, metadata.Archive{Partition: l.id, Start: start})
	} else {
		_, _ = t.Trim(start) // the tenure has just been handed out
	}
}

// arrival says when a log took the records below an offset, by its node's stamps.
type arrival struct {
	next ids.Offset
	at   time.Time
}

func (l *log) noteArrival() {
	if p := l.disk.host.process; p.w.expiring {
		l.arrivals = append(l.arrivals, arrival{next: l.end, at: p.time.Stamp(p.uptime())})
	}
}

// arrived is when the log had taken all below an offset.
func (l *log) arrived(next ids.Offset) (latest time.Time) {
	for _, a := range l.arrivals {
		if a.at.After(latest) {
			latest = a.at
		}
		if a.next >= next {
			break
		}
	}
	return latest
}

// expired stands in for storage.Log.Expired.
func (l *log) expired(now time.Time, maxAge time.Duration) ids.Offset {
	start := l.start
	for _, a := range l.arrivals {
		if a.next > l.committed || now.Sub(a.at) <= maxAge {
			break
		}
		start = max(start, a.next)
	}
	return start
}

// retain applies time retention where the node leads.
func (p *process) retain() {
	p.w.after(2*time.Second, p, p.retain)
	for _, r := range p.set.All() {
		c, l := r.Status().Config, p.disk.find(r.ID())
		t, err := r.Lead(ids.NoEpoch)
		if err != nil || !c.Delete || c.Remote || c.Retention < 0 {
			continue
		}
		if start := l.expired(p.time.Reached(p.uptime(), c.Retention), c.Retention); start > l.start {
			l.ledger.checkExpiry(l.epochs, start, c.Retention)
			p.trimTo(l.ledger, t, start)
		}
	}
}

// checkExpiry holds a log's new start against the true time.
func (l *ledger) checkExpiry(epochs logstate.Epochs, start ids.Offset, retention time.Duration) {
	l.w.counts[expiries]++
	for _, a := range slices.Backward(l.arrivals) {
		if a.at <= l.w.now-retention+clock.Tolerance {
			return
		}
		dropped := a.span.Next <= start && epochs.At(a.span.Base) == a.epoch
		if dropped {
			l.w.fail("a record expires only when its retention has really passed", "%s drops %v, which is %v old",
				l.name, a.span, l.w.now-a.at)
		}
	}
}
