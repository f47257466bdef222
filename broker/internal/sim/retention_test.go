package sim

import (
	"time"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/replica"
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
	w.atLeader(l, func(p *process, t *replica.Tenure) {
		start := p.disk.find(l.id).anyBoundary()
		if l.trimmed = max(l.trimmed, start); p.set.Replica(l.id).Status().Config.Remote {
			p.archive(t, cluster.Archive{Partition: l.id, Start: start})
		} else {
			_, _ = t.Trim(start) // the tenure has just been handed out
		}
	})
}

// upload does what a leader does once the shared store has an object, and has some node free its disk.
func (w *world) upload() {
	l := w.ledger(pick(w, w.truth.Topic(keptTopic).Partitions...).ID)
	w.atLeader(l, func(p *process, t *replica.Tenure) {
		held, was := p.disk.find(l.id), p.set.Replica(l.id).Status().Partition.Uploaded()
		if object := (cluster.Extent{From: max(was, held.start), Next: held.anyBoundary()}); object.Next > object.From {
			change := cluster.Archive{Partition: l.id, Add: &cluster.Object{Extent: object}, Was: was}
			if object.From > was {
				change.Start = object.From
			}
			p.archive(t, change)
		}
	})
	w.onEachReplica(func(status replica.Status, l *log) { l.SetStart(min(status.Partition.Uploaded(), l.anyBoundary())) })
}

func (p *process) archive(t *replica.Tenure, change cluster.Archive) {
	o, _ := t.Offsets() // the epoch comes with an error too
	change.Epoch = o.Epoch
	p.propose(cluster.Command{Archive: &change}, 2*time.Second, func(quorum.Outcome) {})
}

// compact drops no records, but says that tombstones have gone wherever a replica may drop them.
func (w *world) compact() {
	w.onEachReplica(func(status replica.Status, l *log) {
		if floor := min(status.TombstoneFloor, l.committed); floor > l.purged && !status.Config.Remote {
			l.purged = floor
			l.changed()
		}
	})
}

// onEachReplica visits those of one node.
func (w *world) onEachReplica(visit func(replica.Status, *log)) {
	if p := w.anyServing(); p != nil {
		w.after(0, p, func() {
			for _, r := range p.set.All() {
				visit(r.Status(), p.disk.find(r.ID()))
			}
		})
	}
}
