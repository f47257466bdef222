package sim

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/replica"
)

// ledger is a partition's committed log: all that any replica's high watermark has ever passed.
type ledger struct {
	w    *world
	id   ids.Partition
	name string
	end  ids.Offset
	// lastEpoch wrote the last record. One epoch has one leader, so a log that has that record has all.
	lastEpoch ids.Epoch
	// trimmed is the highest log start that anyone has asked for, and uploaded how far the shared store goes.
	trimmed, uploaded ids.Offset
	// shown is the latest offset that a client was told, and shownIn the epoch.
	shown            ids.Offset
	shownIn          ids.Epoch
	suspect, deleted bool
}

func (w *world) ledger(id ids.Partition) *ledger {
	if w.ledgers[id] == nil {
		w.ledgers[id] = &ledger{w: w, id: id, name: w.truth.Name(id), lastEpoch: ids.NoEpoch}
	}
	return w.ledgers[id]
}

func (l *ledger) recheck() {
	if !l.suspect {
		l.suspect, l.w.suspect = true, append(l.w.suspect, l)
	}
}

// commit compares what a log's high watermark is about to pass with the ledger, and enters what is new.
func (l *ledger) commit(from *log, hw ids.Offset) {
	w := l.w
	for _, b := range from.from(from.committed) {
		wr, span := w.writeOf(b), replica.Span{Base: b.BaseOffset(), Next: b.NextOffset()}
		switch {
		case span.Next > hw:
			return
		case wr.committed == span:
			continue
		case span.Base != l.end:
			w.fail("logs agree below the high watermark", "%v commits another record at %d", from, span.Base)
		case wr.committed != replica.Span{}:
			w.fail("no write is repeated", "%v commits at %d what is at %d", from, span.Base, wr.committed.Base)
		case wr.producer != nil && wr.sequence != wr.producer.due:
			w.fail("a producer's writes keep their order", "%v commits sequence %d where %d is due", from, wr.sequence, wr.producer.due)
		case wr.producer != nil:
			wr.producer.due += b.Count()
		}
		wr.committed, l.end, l.lastEpoch = span, span.Next, b.Epoch()
		l.recheck()
	}
}

// droppable is the offset below which a replica need hold nothing.
func (l *ledger) droppable() ids.Offset { return max(l.trimmed, l.uploaded) }

func (l *ledger) isIn(im *image) bool {
	return l.end == 0 || im.end >= l.end && im.epochs.At(l.end-1) == l.lastEpoch && im.start <= l.droppable()
}

// checkSuspects holds the root invariant. As it is checked whenever a high
// watermark moves, it also shows that a leader waits for all that can be elected.
func (w *world) checkSuspects() {
	if len(w.suspect) > 0 {
		w.torn = slices.DeleteFunc(w.torn, func(t tear) bool { return !w.excuses(t) })
	}
	for _, l := range w.suspect {
		l.suspect = false
		_, p := w.truth.Partition(l.id)
		if p == nil || l.end == 0 {
			continue
		}
		sound := 0
		for _, set := range [...]cluster.Nodes{p.ISR, p.ELR} {
			for _, n := range set {
				switch d := w.machine(n).disk; {
				case w.hasLost(n, l.id):
				case d.find(l.id) == nil || !l.isIn(&d.find(l.id).image) || !l.isIn(&d.find(l.id).stored):
					w.fail("every electable replica holds the committed log", "%d is committed in epoch %d; %s; %v", l.end, l.lastEpoch, w.describe(p), d.find(l.id))
				default:
					sound++
				}
			}
		}
		if sound == 0 {
			w.fail("a complete copy is left", "%s", w.describe(p))
		}
	}
	w.suspect = w.suspect[:0]
}

// hasLost reports whether a fault has taken a node's copy, and the metadata cannot know that yet.
func (w *world) hasLost(n ids.Node, id ids.Partition) bool {
	d := w.machine(n).disk
	l := d.find(id)
	return d.id != w.truth.Node(n).Disk || l != nil && l.rotten || slices.ContainsFunc(w.torn, func(t tear) bool { return t.log == l })
}

// excuses reports whether a torn log has yet to be compared with a leader's. Till then it may be short.
func (w *world) excuses(t tear) bool {
	_, p := w.truth.Partition(t.ledger.id)
	if p == nil {
		return false
	}
	return w.truth.Current(t.run) || p.Restarted.Has(t.run.Node)
}

func (p *process) checkAcknowledged(wait waiter) {
	p.w.counts[acknowledged]++
	if wait.committed == wait.span {
		return
	}
	if wait.producer != nil {
		p.w.fail("an acknowledged write is committed", "node %d acknowledges %v of %s, and it is at %v", p.id, wait.span, wait.ledger.name, wait.committed)
	}
	l := p.disk.find(wait.ledger.id)
	if synced := l.stored.from(wait.span.Base); len(synced) == 0 || p.w.writeOf(synced[0]) != wait.write {
		p.w.fail("a write with acks=1 is synced on the leader", "%v acknowledges %v", l, wait.span)
	}
}

func (l *ledger) checkOffsets(t *replica.Tenure) {
	o, err := t.Offsets()
	if err != nil || o.Epoch < l.shownIn {
		return
	}
	if o.Committed < l.shown {
		l.w.fail("the latest offset never goes back", "%s shows %d in epoch %d after %d in %d", l.name, o.Committed, o.Epoch, l.shown, l.shownIn)
	}
	l.shown, l.shownIn = o.Committed, o.Epoch
}

func (w *world) noteController(p *process) {
	switch w.terms[p.term] {
	case p.member:
	case 0:
		w.tell("node %d is the controller in term %d", p.id, p.term)
		w.terms[p.term] = p.member
		w.counts[controllers]++
	default:
		w.fail("a term has one controller", "term %d", p.term)
	}
}

// learn takes in a state that some node has applied.
func (w *world) learn(state *cluster.State) {
	old := w.truth
	if state == nil || state.Index <= old.Index {
		return
	}
	w.truth = state
	if *story {
		w.narrate(old)
	}
	for id := range state.Changes(old) {
		l := w.ledger(id)
		_, was := old.Partition(id)
		t, p := state.Partition(id)
		if l.deleted = p == nil; l.deleted {
			continue
		}
		if was == nil && (!t.Internal() || id.Index == 0) {
			w.addProducer(l)
		}
		if p.Remote != nil && (p.Uploaded() < l.uploaded || p.Uploaded() > l.end || p.Remote.Start > l.trimmed) {
			w.fail("the shared store holds committed records, and keeps them", "%s: %+v", l.name, p.Remote)
		}
		l.uploaded = p.Uploaded()
		w.checkPartition(t, p, was)
		if was != nil && state.Index == old.Index+1 {
			w.checkRelease(t, p, was)
		}
		l.recheck()
	}
	for _, j := range state.Jobs {
		w.noteJob(j, old.Job(j.ID))
	}
}

func (w *world) checkPartition(t *cluster.Topic, p, was *cluster.Partition) {
	isUp := func(n ids.Node) bool { return w.truth.Node(n).Up }
	switch {
	case !p.Replicas.HasAll(p.Complete()), len(p.ISR.Within(p.ELR)) > 0, len(p.ISR.That(isUp)) < len(p.ISR),
		p.Leader != ids.NoNode && !p.ISR.Has(p.Leader), len(p.ISR) >= t.MinISR(p) && len(p.ELR) > 0:
		w.fail("the in-sync set is well formed", "%s", w.describe(p))
	case was == nil:
	case p.Epoch < was.Epoch, p.Epoch == was.Epoch && (p.Leader != was.Leader || !p.Replicas.HasAll(was.Replicas)):
		w.fail("the epoch rises with a new leader or a dropped replica", "%s, and then %s", w.describe(was), w.describe(p))
	case p.Leader != was.Leader && p.Leader != ids.NoNode:
		w.counts[elections]++
	}
}

// checkRelease looks at one command's change. What it takes from a partition
// must leave as many current copies as there were without the move's receivers.
func (w *world) checkRelease(t *cluster.Topic, p, was *cluster.Partition) {
	if p.Replicas.HasAll(was.ISR) {
		return
	}
	w.counts[releases]++
	before := len(was.ISR.Within(was.Settled()))
	if len(p.ISR) < min(before, len(p.Settled())) || len(p.ISR) < min(t.MinISR(p), len(was.ISR)) {
		w.fail("a move never lowers the number of current copies", "%s, and then %s", w.describe(was), w.describe(p))
	}
}

func (w *world) noteJob(j, was *cluster.Job) {
	if was == nil && j.Kind == api.KindDrain {
		for _, p := range w.truth.Partitions() {
			if p.Replicas.Has(j.Node) {
				w.held[j.ID] = append(w.held[j.ID], p.ID)
			}
		}
	}
	switch {
	case was != nil && was.Phase == j.Phase, j.Active():
	case j.Phase == cluster.Cancelled:
		w.counts[cancelledJobs]++
	case j.Kind == api.KindDrain:
		w.counts[finishedDrains]++
	default:
		w.counts[finishedOthers]++
	}
}

// checkSafe holds a verdict of safe to stop to the state that it was given on.
// That the copies which it counts are on their disks is checkSuspects' part.
func (w *world) checkSafe(state *cluster.State, n ids.Node) {
	const check = "a node that is called safe to stop is so"
	w.counts[safeVerdicts]++
	if node := state.Node(n); !node.Draining || slices.Contains(state.Voters, node.Member) {
		w.fail(check, "node %d votes, or is not drained", n)
	}
	held := w.held[state.JobFor(api.KindDrain, n).ID]
	for _, p := range state.Partitions() {
		if p.Replicas.Has(n) || slices.Contains(held, p.ID) && len(p.ISR) < len(p.Settled()) {
			w.fail(check, "node %d, and %s", n, w.describe(p))
		}
	}
}

func (w *world) describe(p *cluster.Partition) string {
	s := fmt.Sprintf("%s has leader %d, epoch %d, replicas %v, ISR %v, ELR %v, restarted %v", w.ledger(p.ID).name, p.Leader, p.Epoch, p.Replicas, p.ISR, p.ELR, p.Restarted)
	if p.Move != nil {
		s += fmt.Sprintf(", moving to %v for job %d", p.Move.To, p.Move.Job)
	}
	return s
}

func (w *world) narrate(old *cluster.State) {
	state := w.truth
	for _, n := range state.Nodes {
		if was := old.Node(n.ID); was == nil || *was != *n {
			w.tell("  #%d node %d: member %d, disk %d, run %d, up %t, stopping %t, maintenance %t, draining %t, repairing %t, removed %t",
				state.Index, n.ID, n.Member, n.Disk, n.Incarnation, n.Up, n.Stopping, n.Maintenance, n.Draining, n.Repairing, n.Removed)
		}
	}
	if !slices.Equal(old.Voters, state.Voters) || !slices.Equal(old.Learners, state.Learners) {
		w.tell("  #%d voters %v, learners %v", state.Index, state.Voters, state.Learners)
	}
	for _, j := range state.Jobs {
		if was := old.Job(j.ID); was == nil || was.Phase != j.Phase || was.Paused != j.Paused {
			w.tell("  #%d job %d: %s of node %d is %s, paused %t", state.Index, j.ID, j.Kind, j.Node, j.Phase, j.Paused)
		}
	}
	for id := range state.Changes(old) {
		if t, p := state.Partition(id); p != nil {
			w.tell("  #%d %s, minimum %d", state.Index, w.describe(p), t.MinISR(p))
		}
	}
}
