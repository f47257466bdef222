package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

// followRemedies is an operator who gives records up where the status says that nothing else will help.
// It touches no partition that the status does not name, so a wait without a name never ends.
func (w *world) followRemedies() {
	w.ask(func(p *process, c *controller.Core) {
		status := c.Status(p.id)
		w.checkStatus(c.State, status)
		w.removeDeadReceivers(status)
		for t, part := range c.State.Partitions() {
			names := func(code api.ProblemCode) bool { return named(status, t.PartitionName(part.ID.Index), code) }
			hopeless := !slices.ContainsFunc(part.Complete(), func(n ids.Node) bool { return !w.machine(n).gone && !c.State.Node(n).Up })
			impatient := w.stormy && w.reckless
			if names(api.Forked) || names(api.DataLost) && part.Lost() || names(api.OnlyCopyOffline) && (hopeless || impatient) {
				p.acceptLoss(c, t, part)
			}
		}
	})
}

// removeDeadReceivers removes a receiver that will not return, where its job says to.
func (w *world) removeDeadReceivers(status api.Status) {
	for _, job := range status.Jobs {
		for _, m := range w.machines {
			advises := func(blocker api.Problem) bool {
				return blocker.Code == api.ReceiverStalled && strings.Contains(blocker.Remedy, fmt.Sprintf("`ebb node remove %d`", m.id))
			}
			if m.gone && slices.ContainsFunc(job.Blockers, advises) {
				w.removeNode(m.id, false)
			}
		}
	}
}

// named reports whether the status lists a partition under one of some codes, or under any if none is given.
func named(status api.Status, partition string, codes ...api.ProblemCode) bool {
	const listedAtLeast = 10
	return slices.ContainsFunc(status.Problems, func(p api.Problem) bool {
		listed := slices.Contains(p.Partitions, partition) || len(p.Partitions) >= listedAtLeast
		return listed && (len(codes) == 0 || slices.Contains(codes, p.Code))
	})
}

func (w *world) checkStatus(state *metadata.State, status api.Status) {
	for t, p := range state.Partitions() {
		writable := p.Leader != ids.NoNode && len(p.ISR) >= t.MinISR(p)
		if !writable && (status.Healthy || !named(status, t.PartitionName(p.ID.Index))) {
			w.fail("the status names each partition that takes no write", "%s: %+v", w.describe(p), status.Problems)
		}
	}
}

// acceptLoss tries `ebb topic accept-loss`, then with each --keep, and then `ebb node remove --accept-loss`.
func (p *process) acceptLoss(c *controller.Core, t *metadata.Topic, part *metadata.Partition) {
	w := p.w
	if len(w.torn) > 0 {
		return
	}
	// A damaged copy that is the last one stays so for ever.
	rotten := func(n ids.Node) bool {
		l := w.machine(n).disk.find(part.ID)
		return l != nil && (l.rotten || l.stored.rotten)
	}
	choices := []int32{0}
	for _, i := range w.Perm(len(w.machines)) {
		choices = append(choices, int32(w.machines[i].id))
	}
	allGone := !slices.ContainsFunc(part.Replicas, func(n ids.Node) bool { return !w.machine(n).gone })
	if !allGone || w.oneIn(2) {
		for _, keep := range choices {
			command, refusal := c.JudgeLoss(api.LossRequest{Topics: []string{t.Name}, Partition: &part.ID.Index, Keep: keep})
			if refusal == nil && !slices.ContainsFunc(command.Losses[0].Keep, rotten) {
				w.tell("operator: accept the loss in %s, keeping %v", t.PartitionName(part.ID.Index), command.Losses[0].Keep)
				lacking := c.State.Allow(release.AcceptLoss)
				p.propose(metadata.Command{AcceptLoss: &command}, 3*time.Second, func(o quorum.Outcome) { w.heedRefusal(o.Err, lacking) })
				return
			}
		}
	}
	for _, n := range part.Replicas {
		if w.machine(n).gone && !c.State.Node(n).Removed && !slices.ContainsFunc(part.Replicas, rotten) {
			w.removeNode(n, true)
		}
	}
}

// discardStrays is `ebb node discard`, for each node whose report has something that it has set aside.
func (w *world) discardStrays() {
	for _, m := range w.machines {
		p := m.process
		if p == nil || p.set == nil {
			continue
		}
		w.after(0, p, func() {
			strays := p.lastReport.Strays
			for _, id := range strays {
				w.tell("operator: node %d discards its log of %s", p.id, w.ledger(id).name)
				w.counts[discards]++
				p.disk.find(id).discarded = true
			}
			p.set.Discard(strays)
		})
	}
}
