package sim

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// checkSuspects holds the root invariant. As it is checked whenever a high
// watermark moves, it also shows that a leader waits for all that can be elected.
func (w *world) checkSuspects() {
	if len(w.suspect) > 0 {
		w.torn = slices.DeleteFunc(w.torn, func(t tear) bool { return !w.excuses(t) })
	}
	for _, l := range w.suspect {
		l.suspect = false
		_, p := w.truth.Partition(l.id)
		if p != nil && l.end > 0 && !l.open {
			w.checkElectable(l, p)
		}
	}
	w.suspect = w.suspect[:0]
}

func (w *world) checkElectable(l *ledger, p *metadata.Partition) {
	sound := 0
	for _, set := range [...]metadata.Nodes{p.ISR, p.ELR} {
		for _, n := range set {
			// Until these have been compared, no election rests on them alone.
			unproven := p.Unproven && p.Restarted.Has(n)
			switch {
			case w.hasLost(n, l.id):
			case l.isOn(n):
				sound++
			case !unproven:
				w.fail("every electable replica holds the committed log", "%d is committed in epoch %d; %s; %v",
					l.end, l.epochs.Last(), w.describe(p), w.machine(n).disk.find(l.id))
			}
		}
	}
	if sound == 0 && !l.doomed {
		w.fail("a complete copy is left", "%s", w.describe(p))
	}
}

// hasLost reports whether a fault has taken a node's copy, and the metadata cannot know that yet.
func (w *world) hasLost(n ids.Node, id ids.Partition) bool {
	d := w.machine(n).disk
	l := d.find(id)
	replaced := d.id != w.truth.Node(n).Disk || d.restored
	return replaced || l != nil && l.rotten || slices.ContainsFunc(w.torn, func(t tear) bool { return t.log == l })
}

// excuses reports whether a torn log has yet to be compared with a leader's. Till then it may be short.
func (w *world) excuses(t tear) bool {
	_, p := w.truth.Partition(t.ledger.id)
	if p == nil {
		return false
	}
	return w.truth.IsLatest(t.run) || p.Restarted.Has(t.run.Node)
}

func (p *process) checkAcknowledged(wait waiter) {
	p.w.counts[acknowledged]++
	if wait.committed == wait.span || wait.era < wait.ledger.era {
		return
	}
	if wait.producer != nil {
		p.w.fail("an acknowledged write is committed", "node %d acknowledges %v of %s, and it is at %v",
			p.id, wait.span, wait.ledger.name, wait.committed)
	}
	l := p.disk.find(wait.ledger.id)
	if wait.span.Base < max(l.stored.start, l.stored.sealed) {
		return
	}
	if synced := l.stored.from(wait.span.Base); len(synced) == 0 || p.w.writeOf(synced[0]) != wait.write {
		p.w.fail("a write with acks=1 is synced on the leader", "%v acknowledges %v", l, wait.span)
	}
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
func (w *world) learn(state *metadata.State) {
	old := w.truth
	if state == nil || state.Index <= old.Index {
		return
	}
	w.truth = state
	if *story {
		w.narrate(old)
	}
	w.checkLevel(old)
	for id := range state.Changes(old) {
		l := w.ledger(id)
		_, was := old.Partition(id)
		t, p := state.Partition(id)
		if p == nil {
			l.deleted, l.condemned = true, true
			continue
		}
		if was == nil {
			w.noteNew(t, p)
		}
		decided := was != nil && p.LossEpoch != was.LossEpoch
		if decided {
			w.counts[acceptedLosses]++
			l.lossEpoch = p.LossEpoch
			keepsLeader := was.Leader != ids.NoNode && p.Leader == was.Leader && !w.hasLost(p.Leader, id)
			if !keepsLeader {
				l.giveUp(p.LossEpoch)
			}
		}
		w.checkRemote(l, p, was)
		w.checkPartition(t, p, was)
		if was != nil && state.Index == old.Index+1 && !decided {
			w.checkRelease(t, p, was)
		}
		for _, n := range p.ISR {
			if was != nil && !was.ISR.Has(n) && !w.hasLost(n, id) {
				l.checkKeys(w.machine(n).disk.find(id))
				l.checkReads(w.machine(n).disk.find(id))
			}
		}
		l.recheck()
	}
	for _, j := range state.Jobs {
		w.noteJob(j, old.Job(j.ID))
	}
}

func (w *world) noteNew(t *metadata.Topic, p *metadata.Partition) {
	l := w.ledger(p.ID)
	l.isJournal = t.Transactions && p.ID.Index < journals
	if l.isJournal {
		w.journals = append(w.journals, l)
	}
	if !t.Internal() || p.ID.Index == 0 || l.isJournal {
		l.compacted = t.Config.Compact
		w.addProducer(l)
	}
}

func (w *world) checkPartition(t *metadata.Topic, p, was *metadata.Partition) {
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
func (w *world) checkRelease(t *metadata.Topic, p, was *metadata.Partition) {
	if p.Replicas.HasAll(was.ISR) {
		return
	}
	w.counts[releases]++
	// A fence that also ends a rescue takes its node's copy out with or without the move.
	up := func(n ids.Node) bool { return w.truth.Node(n).Up }
	before := len(was.ISR.Within(was.Settled()).That(up))
	if len(p.ISR) < min(before, len(p.Settled())) || len(p.ISR) < min(t.MinISR(p), len(was.ISR)) {
		w.fail("a move never lowers the number of current copies", "%s, and then %s", w.describe(was), w.describe(p))
	}
}

func (w *world) noteJob(j, was *metadata.Job) {
	if was == nil && j.Kind == metadata.KindDrain {
		w.held[j.ID] = nil // A job that a recovery has lost may have had this id.
		for _, p := range w.truth.Partitions() {
			if p.Replicas.Has(j.Node) {
				w.held[j.ID] = append(w.held[j.ID], p.ID)
			}
		}
	}
	switch {
	case was != nil && was.Phase == j.Phase, j.Active():
	case j.Phase == metadata.Cancelled:
		w.counts[cancelledJobs]++
	case j.Kind == metadata.KindDrain:
		w.counts[finishedDrains]++
	case j.Kind == metadata.KindRelief:
		w.counts[finishedReliefs]++
	default:
		w.counts[finishedOthers]++
	}
}

// checkSafe holds a verdict of safe to stop to the state that it was given on.
// That the copies which it counts are on their disks is checkSuspects' part.
func (w *world) checkSafe(state *metadata.State, n ids.Node) {
	const check = "a node that is called safe to stop is so"
	w.counts[safeVerdicts]++
	if node := state.Node(n); !node.Draining || slices.Contains(state.Voters, node.Member) {
		w.fail(check, "node %d votes, or is not drained", n)
	}
	held := w.held[state.JobFor(metadata.KindDrain, n).ID]
	for _, p := range state.Partitions() {
		if p.Replicas.Has(n) || slices.Contains(held, p.ID) && len(p.ISR) < len(p.Settled()) {
			w.fail(check, "node %d, and %s", n, w.describe(p))
		}
	}
}

func (w *world) describe(p *metadata.Partition) string {
	s := fmt.Sprintf("%s has leader %d, epoch %d, replicas %v, ISR %v, ELR %v, restarted %v",
		w.ledger(p.ID).name, p.Leader, p.Epoch, p.Replicas, p.ISR, p.ELR, p.Restarted)
	if p.Unproven {
		s += ", unproven"
	}
	if p.Move != nil {
		s += fmt.Sprintf(", moving to %v for job %d", p.Move.To, p.Move.Job)
	}
	return s
}

func (w *world) narrate(old *metadata.State) {
	state := w.truth
	for _, n := range state.Nodes {
		if was := old.Node(n.ID); was == nil || !reflect.DeepEqual(was, n) {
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
