package sim

import (
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// placeAndCreate asks the controller where a topic goes, and proposes it later through any node.
func (w *world) placeAndCreate(create metadata.Command) {
	wanted, ok := controller.Wants(w.truth, create)
	if !ok {
		w.command(create, nil)
		return
	}
	w.ask(func(_ *process, c *controller.Core) {
		placed := new(drain.Newcomers).Place(c.View, []drain.Wanted{wanted}, false)[0]
		if placed.Refusal != nil {
			return
		}
		for _, replicas := range placed.Replicas {
			for _, n := range replicas {
				if c.Board.Node(n).Full && c.State.Node(n).Up && !c.State.Reserved(wanted.Topic) {
					w.fail("a new partition avoids full disks", "%s gets %v", wanted.Topic, replicas)
				}
			}
		}
		w.counts[placedTopics]++
		topic := *create.CreateTopic
		topic.Placed = placed.Replicas
		w.command(metadata.Command{CreateTopic: &topic}, nil)
	})
}

// awaitRelief lets a disk fill in calm weather, since a relief takes one controller for many seconds. The faults then begin as it does.
func (w *world) awaitRelief() {
	const longEnough = 20 * time.Second
	m := pick(w, w.machines...)
	w.tell("the disk of node %d is filling", m.id)
	m.crampedUntil = w.now + 2*longEnough
	began := w.fired
	for until := w.now + longEnough; w.now < until && w.truth.JobFor(metadata.KindRelief, ids.NoNode) == nil; {
		w.step()
	}
	w.fired = began // The storm gets its full number of events.
}

// checkPlacement holds the moves that an operator's rebalance begins with to the rule of racks.
func (w *world) checkPlacement(state *metadata.State, declare *metadata.Declare) {
	span := func(nodes metadata.Nodes) int {
		racks := map[string]bool{}
		for _, n := range nodes {
			racks[state.Node(n).Rack] = true
		}
		return len(racks)
	}
	for _, spec := range declare.Jobs {
		for _, move := range spec.Moves {
			if spec.Kind == metadata.KindRebalance && span(move.To) < span(move.Was) {
				w.fail("a rebalance crowds no rack", "%s goes from %v to %v", state.Name(move.Partition), move.Was, move.To)
			}
		}
	}
}
