package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
)

// object is what the shared store has under one name.
type object struct {
	tier.Unlisted
	end logstate.Checkpoint
}

func (l *ledger) object(name string) *object {
	if i := slices.IndexFunc(l.objects, func(o *object) bool { return o.Name == name }); i >= 0 {
		return l.objects[i]
	}
	return nil
}

// storeOutage keeps all nodes from the shared store for a while.
func (w *world) storeOutage(m *machine) {
	if w.shared {
		w.fault(m, "the shared store is down, for all others too")
		w.storeDownUntil = w.now + w.spell()
	}
}

// tendStore stands in for the uploads and the local retention of package replication.
func (p *process) tendStore() {
	w := p.w
	w.after(w.upTo(time.Second), p, p.tendStore)
	if w.storeDownUntil > w.now {
		return
	}
	for _, r := range p.set.All() {
		status, held := r.Status(), p.disk.find(r.ID())
		if !status.Config.Remote {
			continue
		}
		t, err := r.Lead(ids.NoEpoch)
		leads := err == nil
		if leads {
			p.tend(r, t, held)
		}
		part := status.Partition
		agrees := part.ISR.Has(p.id) && !status.Forked && (!leads || !t.AwaitsStore())
		if agrees && part.Remote != nil && w.oneIn(3) {
			held.SetStart(max(part.Remote.Start, min(part.Uploaded(), held.anyBoundary())))
		}
	}
}

// tend takes one step for a partition that the node leads.
func (p *process) tend(r *protocol.Replica, t *protocol.Tenure, held *log) {
	l, status := held.ledger, r.Status()
	part := status.Partition
	if t.AwaitsStore() {
		if start := l.vanished(part); start > 0 && p.set.State().RecoveredSince(part, held.epochs.Last()) {
			p.archive(t, metadata.Archive{Partition: l.id, Start: start, Was: part.Uploaded(), Expiry: true})
			return
		}
		checkpoint, found := l.checkpoint(part)
		outlasts := tier.Leader{State: p.set.State(), Partition: part, Bounds: held.Bounds(), Epochs: held.epochs}.OutlastsListed()
		if !found && !outlasts || found && t.Restore(checkpoint) != nil {
			return
		}
	}
	leader := tier.Leader{
		State: p.set.State(), Partition: part, Config: status.Config, Bounds: held.Bounds(), Epochs: held.epochs, Held: t.AwaitsStore(),
	}
	plan := tier.Account(leader, l.unlisted(part))
	switch {
	case len(plan.Relist) > 0:
		p.w.counts[relisted]++
		p.archive(t, metadata.Archive{Partition: l.id, Start: plan.Start, Add: &plan.Relist[0], Was: part.Uploaded()})
		return
	case plan.Start > 0:
		p.archive(t, metadata.Archive{Partition: l.id, Start: plan.Start, Was: part.Uploaded(), Expiry: true})
		return
	}
	t.Checked()
	l.missing = plan.Missing
	var delay time.Duration
	slices.SortStableFunc(plan.Delete, func(a, b tier.Unlisted) int { return cmp.Compare(a.Was, b.Was) })
	for _, u := range plan.Delete {
		delay += p.w.upTo(100 * ms)
		p.w.after(delay, p, func() { l.removeObject(u.Name) })
	}
	if !leader.Gap() && !status.Damaged && !p.w.healing && p.w.oneIn(2) {
		p.upload(t, held, part.Uploaded())
	}
	p.expireObjects(t, held, status)
}

// vanished stands in for tier.Store.Vanished.
func (l *ledger) vanished(p *metadata.Partition) (end ids.Offset) {
	for _, o := range p.Objects() {
		if l.object(o.Name) != nil {
			break
		}
		end = o.Next
	}
	return end
}

func (l *ledger) checkpoint(p *metadata.Partition) (c logstate.Checkpoint, found bool) {
	listed := p.Objects()
	if len(listed) == 0 {
		return logstate.Checkpoint{Start: p.Uploaded()}, true
	}
	last := l.object(listed[len(listed)-1].Name)
	if last == nil {
		return c, false
	}
	return last.end, true
}

func (l *ledger) unlisted(p *metadata.Partition) (all []tier.Unlisted) {
	for _, o := range l.objects {
		if slices.ContainsFunc(p.Objects(), func(listed metadata.Object) bool { return listed.Name == o.Name }) {
			continue
		}
		u := o.Unlisted
		u.Differs = slices.ContainsFunc(p.Objects(), func(listed metadata.Object) bool {
			other, upTo := l.object(listed.Name), min(listed.Next, o.Next)
			return other != nil && upTo > max(listed.From, o.From) && other.Epochs.Contradict(o.Epochs, upTo-1)
		})
		all = append(all, u)
	}
	return all
}

// upload puts an object, which may land after its leader has gone, and then asks for it to be listed.
func (p *process) upload(t *protocol.Tenure, held *log, from ids.Offset) {
	w, l, end := p.w, held.ledger, held.Checkpoint()
	next := min(held.anyBoundary(), held.stable(), end.ProducersAt)
	if next <= from || held.rotten {
		return
	}
	if next != end.ProducersAt {
		end.Producers = nil
	}
	end.Start, end.ProducersAt, end.Epochs = next, next, held.epochs.Below(next)
	o := &object{end: end, Unlisted: tier.Unlisted{Was: from, Epochs: end.Epochs}}
	o.Name, o.Extent, o.Written = fmt.Sprint(from, "-", w.unique()), metadata.Extent{From: from, Next: next}, held.arrived(next).UnixMilli()
	w.after(w.upTo(pick(w, 50*ms, 50*ms, 2000*ms)), nil, func() {
		l.objects = append(l.objects, o)
		w.counts[uploads]++
		w.after(0, p, func() { p.archive(t, metadata.Archive{Partition: l.id, Add: &o.Object, Was: from}) })
	})
}

func (p *process) expireObjects(t *protocol.Tenure, held *log, status protocol.Status) {
	l, maxAge := held.ledger, status.Config.Retention
	retention := tier.Retention{Reached: p.time.Reached(p.uptime(), maxAge), MaxAge: maxAge, MaxBytes: -1}
	var last *object
	for _, o := range status.Partition.Objects() {
		if !retention.TooOld(o) {
			break
		}
		last = l.object(o.Name)
	}
	if last != nil {
		l.checkExpiry(last.Epochs, last.Next, maxAge)
		l.trimmed = max(l.trimmed, last.Next)
		p.archive(t, metadata.Archive{Partition: l.id, Start: last.Next, Was: status.Partition.Uploaded(), Expiry: true})
	}
}

func (p *process) archive(t *protocol.Tenure, change metadata.Archive) {
	o, _ := t.Offsets() // the epoch comes with an error too
	change.Epoch = o.Epoch
	p.propose(metadata.Command{Archive: &change}, 2*time.Second, func(quorum.Outcome) {})
}

// removeObject checks that each record in an object has expired, or is in another.
func (l *ledger) removeObject(name string) {
	doomed := l.object(name)
	if doomed == nil {
		return
	}
	l.objects = slices.DeleteFunc(l.objects, func(o *object) bool { return o == doomed })
	l.w.counts[objectsDeleted]++
	for at := max(doomed.From, l.trimmed); at < doomed.Next; at++ {
		holds := func(o *object) bool { return o.From <= at && at < o.Next && !o.Epochs.Contradict(doomed.Epochs, at) }
		if !slices.ContainsFunc(l.objects, holds) {
			l.w.fail("nothing acknowledged disappears without a decision that names it",
				"object %s of %s is deleted, and no other has offset %d", name, l.name, at)
		}
	}
}

// checkRemote looks at one change to what the metadata lists.
func (w *world) checkRemote(l *ledger, p, was *metadata.Partition) {
	if p.Remote == nil || was == nil || p.Remote == was.Remote {
		return
	}
	uncommitted := p.Uploaded() > max(l.end, l.uploaded) && l.era == 0
	if p.Uploaded() < was.Uploaded() || uncommitted || p.Remote.Start > l.trimmed {
		w.fail("the shared store holds committed records, and keeps them", "%s is trimmed to %d: %+v", l.name, l.trimmed, p.Remote)
	}
	l.uploaded = max(l.uploaded, p.Uploaded())
}

// unsettledStore names a partition whose records a consumer cannot read from start to end.
func (w *world) unsettledStore() string {
	for _, p := range w.truth.Partitions() {
		l := w.ledger(p.ID)
		if p.Remote == nil && len(l.objects) == 0 {
			continue
		}
		for _, listed := range p.Objects() {
			o := l.object(listed.Name)
			switch {
			case o == nil && listed.Next > l.trimmed:
				w.fail("the shared store has what the metadata lists", "%s lacks %+v", l.name, listed)
			case o != nil && l.epochs.Contradict(o.Epochs, o.Next-1):
				w.fail("the shared store agrees with the log", "%s has epochs %v, and object %s has %v", l.name, l.epochs, o.Name, o.Epochs)
			}
		}
		namedAsMissing := l.missing && l.era > 0
		if start := w.machine(p.Leader).disk.find(p.ID).start; start > max(p.Uploaded(), l.trimmed) && !namedAsMissing {
			return fmt.Sprintf("the leader of %s starts at %d, and the uploads end at %d", l.name, start, p.Uploaded())
		}
	}
	return ""
}
