package drain

import (
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Rebalance returns the moves that make the placement better by the model's measures, and says what they would do.
func (v View) Rebalance(o metadata.Options) ([]metadata.Retarget, *api.Outlook) {
	pl := v.newPlacer()
	cluster := pl.cluster(v.unforced(o))
	movable := v.movable(takesItsShare)
	wishes := make([]placement.Wish, len(movable))
	for i, p := range movable {
		wishes[i] = placement.Wish{Ref: pl.ref(p), Factor: len(p.Replicas)}
		if !p.ISR.HasAll(p.Replicas) {
			wishes[i].Keep = p.ISR
		}
	}
	outcomes, unfinished := cluster.Rebalance(wishes)
	dropUnending(movable, outcomes)

	moves := retargets(movable, outcomes)
	outlook := &api.Outlook{Changes: []api.Change{}, Partial: unfinished}
	before := cluster.Loads()
	for i, p := range movable {
		if to := outcomes[i].Replicas; !slices.Equal(to, p.Replicas) {
			// No other placer shares this one's stock.
			cluster.Topics[wishes[i].Topic][wishes[i].Index].Replicas = to
			outlook.Changes = append(outlook.Changes, v.change(p, outcomes[i]))
		}
	}
	for i, after := range cluster.Loads() {
		if n := v.State.Nodes[i]; !n.Removed {
			d := v.disk(n)
			outlook.Nodes = append(outlook.Nodes, api.NodeOutlook{Node: int32(n.ID), Before: d.show(before[i]), After: d.show(after)})
		}
	}
	return moves, outlook
}

func takesItsShare(n *metadata.Node) bool { return n.Serving() && !n.Leaving() }

// Unmended says what a rebalance with these moves cannot mend, and which partitions it leaves out.
func (v View) Unmended(moves []metadata.Retarget) []api.Problem {
	copied := map[ids.Partition]bool{}
	for _, m := range moves {
		copied[m.Partition] = !m.Was.HasAll(m.To)
	}
	crowded := v.crowded(copied, problem.Cause{
		Code:   api.Rack,
		What:   "replicas stay in one rack, since no node of another is up, has room, and may receive",
		Remedy: "start the nodes of the other racks, make room on them, or add one there",
	})
	var leftOut problem.List
	movable := v.movable(takesItsShare)
	for _, p := range v.State.Partitions() {
		if len(movable) > 0 && movable[0] == p {
			movable = movable[1:]
			continue
		}
		leftOut.Add(problem.Cause{
			Code:   api.Queued,
			What:   "partitions are left out while they move, lack a current copy, or have one on a node that is down or leaving",
			Remedy: "rebalance again when `ebb status` shows no job and no problem",
		}, v.State, p.ID)
	}
	return append(crowded, leftOut.Problems()...)
}

// unforced are the terms for moves that nothing forces. They never go into a node's margin, or to a node that does not answer.
func (v View) unforced(o metadata.Options) terms {
	return func(n *metadata.Node, d disk, as *placement.Node) {
		as.Closed = as.Closed || barred(o, n) || !v.alive(n.ID)
		as.Squeeze = -1
		as.Excess = d.excess()
	}
}

// movable lists the partitions that are not moving, and whose copies are all current on steady nodes.
// A copy on a full disk need not be current, since only a move can help it.
func (v View) movable(isSteady func(*metadata.Node) bool) []*metadata.Partition {
	steady := map[ids.Node]bool{}
	for _, n := range v.State.Nodes {
		steady[n.ID] = isSteady(n)
	}
	var movable []*metadata.Partition
	for _, p := range v.State.Partitions() {
		holdsBack := func(n ids.Node) bool { return !steady[n] || !p.ISR.Has(n) && !v.Board.Node(n).Full }
		if p.Move == nil && p.Leader != ids.NoNode && !slices.ContainsFunc(p.Replicas, holdsBack) {
			movable = append(movable, p)
		}
	}
	return movable
}

// dropUnending takes back the outcomes that keep a copy which is not current. Their moves would wait for that copy.
func dropUnending(partitions []*metadata.Partition, outcomes []placement.Outcome) {
	for i, p := range partitions {
		if !p.ISR.HasAll(outcomes[i].Replicas.Within(p.Replicas)) {
			outcomes[i] = placement.Outcome{Replicas: p.Replicas}
		}
	}
}

// retargets returns a move for each partition that its outcome changes.
func retargets(partitions []*metadata.Partition, outcomes []placement.Outcome) []metadata.Retarget {
	var moves []metadata.Retarget
	for i, p := range partitions {
		if to := outcomes[i].Replicas; !slices.Equal(to, p.Target()) {
			moves = append(moves, metadata.Retarget{Partition: p.ID, Was: p.Target(), To: to})
		}
	}
	return moves
}

var reasons = map[placement.Measure]api.Reason{
	placement.Racks:         api.ForRacks,
	placement.Room:          api.ForRoom,
	placement.TopicReplicas: api.ForTopicReplicas,
	placement.TopicLeaders:  api.ForTopicLeaders,
	placement.Disks:         api.ForDisks,
	placement.Traffic:       api.ForTraffic,
	placement.Replicas:      api.ForReplicas,
	placement.Leaders:       api.ForLeaders,
}

func (v View) change(p *metadata.Partition, o placement.Outcome) api.Change {
	return api.Change{
		Topic:     v.State.TopicByID(p.ID.Topic).Name,
		Partition: p.ID.Index,
		From:      p.Replicas.Int32s(),
		To:        o.Replicas.Int32s(),
		Bytes:     v.Board.Size(p).Bytes * int64(len(o.Replicas.Without(p.Replicas...))),
		Reason:    reasons[o.Reason],
	}
}

func (d disk) show(l placement.Load) api.Load {
	shown := api.Load{Replicas: l.Replicas, Leaders: l.Leaders, Bytes: l.Bytes, Traffic: l.Traffic}
	if d.sized() {
		shown.DiskShare = min(float64(l.Bytes)/float64(d.space()), 1)
	}
	return shown
}
