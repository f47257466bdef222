package drain

import (
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Rebalancing is one plan of a rebalance.
type Rebalancing struct {
	// Moves make the placement better by the model's measures.
	Moves []metadata.Retarget

	placer *placer
	// before is the cluster that the model was asked about, on these terms.
	before placement.Cluster
	terms  terms
	// outcomes has an entry for each of the movable partitions.
	movable    []*metadata.Partition
	outcomes   []placement.Outcome
	unfinished bool
}

// Rebalance plans a rebalance.
func (v View) Rebalance(o metadata.Options) *Rebalancing {
	r := &Rebalancing{placer: v.newPlacer(), terms: v.unforced(o), movable: v.movable(takesItsShare)}
	r.before = r.placer.cluster(r.terms)
	wishes := make([]placement.Wish, len(r.movable))
	for i, p := range r.movable {
		wishes[i] = placement.Wish{Ref: r.placer.ref(p), Factor: len(p.Replicas)}
		if !p.ISR.HasAll(p.Replicas) {
			wishes[i].Keep = p.ISR
		}
	}
	r.outcomes, r.unfinished = r.before.Rebalance(wishes)
	dropUnending(r.movable, r.outcomes)
	r.Moves = retargets(r.movable, r.outcomes)
	return r
}

func takesItsShare(n *metadata.Node) bool { return n.Serving() && !n.Leaving() }

// Outlook says what the moves would do.
func (r *Rebalancing) Outlook() *api.Outlook {
	pl := r.placer
	outlook := &api.Outlook{Changes: []api.Change{}, Partial: r.unfinished}
	for i, p := range r.movable {
		if to := r.outcomes[i].Replicas; !slices.Equal(to, p.Replicas) {
			pl.note(p, to)
			outlook.Changes = append(outlook.Changes, pl.change(p, r.outcomes[i]))
		}
	}
	before := r.before.Loads()
	after := pl.cluster(r.terms).Loads()
	for i, n := range pl.State.Nodes {
		if !n.Removed {
			d := pl.disk(n)
			outlook.Nodes = append(outlook.Nodes, api.NodeOutlook{Node: int32(n.ID), Before: d.show(before[i]), After: d.show(after[i])})
		}
	}
	return outlook
}

// Unmended says what the moves cannot mend, and which partitions they leave out.
func (r *Rebalancing) Unmended() []api.Problem {
	v := r.placer.View
	copied := map[ids.Partition]bool{}
	for _, m := range r.Moves {
		copied[m.Partition] = !m.Was.HasAll(m.To)
	}
	crowded := v.crowded(copied, problem.Cause{
		Code:   api.Rack,
		What:   "replicas stay in one rack, since no node of another is up, has room, and may receive",
		Remedy: "start the nodes of the other racks, make room on them, or add one there",
	})
	var leftOut problem.List
	movable := r.movable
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
