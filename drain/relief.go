package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/internal/units"
)

const (
	// reliefAfter is how long a disk must have been filling before replicas are moved off it. Retention may be about to make room.
	// It is also the least time between two plans.
	reliefAfter = 15 * time.Second
	// gaugeEvery is how often the disks are looked at.
	gaugeEvery = time.Second
)

// Reliever moves replicas off the disks that are filling, while others have room. The zero value is ready.
type Reliever struct {
	lookedAt, plannedAt time.Time
	// since is when each disk that is filling began to.
	since map[ids.Node]time.Time
	// stuck means that the latest plan found nothing to move. That may change with the number of nodes that are alive.
	stuck bool
	alive int
}

// Step returns the relief to declare, if one is due.
func (r *Reliever) Step(v View) (metadata.JobSpec, bool) {
	if v.Now.Sub(r.lookedAt) < gaugeEvery {
		return metadata.JobSpec{}, false
	}
	r.look(v)
	due := maps.Clone(r.since)
	maps.DeleteFunc(due, func(_ ids.Node, since time.Time) bool { return v.Now.Sub(since) < reliefAfter })
	justPlanned := v.Now.Sub(r.plannedAt) < reliefAfter
	if len(due) == 0 || justPlanned || !v.State.Level.Has(release.Placement) {
		return metadata.JobSpec{}, false
	}
	spec := metadata.JobSpec{Kind: metadata.KindRelief, Node: ids.NoNode}
	switch last := v.State.JobFor(spec.Kind, spec.Node); {
	case last == nil:
	case last.Active() && last.Blockage().Blocked:
		spec.Job = last.ID // Other disks must not wait for it.
	case last.Active(), v.Now.Sub(last.Ended) < freedWithin:
		return metadata.JobSpec{}, false
	}
	spec.Moves = v.relieve(func(n ids.Node) bool { return !due[n].IsZero() })
	r.plannedAt = v.Now
	r.stuck = len(spec.Moves) == 0 && spec.Job == 0
	return spec, len(spec.Moves) > 0
}

func (r *Reliever) look(v View) {
	since := map[ids.Node]time.Time{}
	alive := 0
	for id, d := range v.disks() {
		alive += metadata.FalseFirst(v.alive(id) && v.State.Node(id).Serving())
		if d.filling() && d.Bytes > 0 && v.alive(id) {
			since[id] = cmp.Or(r.since[id], v.Now)
		}
	}
	r.lookedAt = v.Now
	r.since = since
	if r.stuck && (alive > r.alive || len(since) == 0) {
		r.stuck = false
		r.plannedAt = time.Time{}
	}
	r.alive = alive
}

// relieve returns the moves that take the excess off some nodes.
func (v View) relieve(due func(ids.Node) bool) []metadata.Retarget {
	pl := v.newPlacer()
	var partitions []*metadata.Partition
	var wishes []placement.Wish
	for _, p := range v.movable((*metadata.Node).Serving) {
		if going := p.Replicas.That(due); len(going) > 0 {
			partitions = append(partitions, p)
			wishes = append(wishes, placement.Wish{Ref: pl.ref(p), Factor: len(p.Replicas), Keep: p.Replicas.Without(going...)})
		}
	}
	outcomes := pl.cluster(v.unforced(metadata.Options{})).Relieve(wishes)
	dropUnending(partitions, outcomes)
	return append(pl.hasten(due), retargets(partitions, outcomes)...)
}

// hasten takes over as many of the moves off some nodes as these need. The model has counted on them all,
// but those of a drain or a rebalance may be hours away.
func (pl *placer) hasten(due func(ids.Node) bool) (moves []metadata.Retarget) {
	disks := maps.Clone(pl.disks())
	count := func(p *metadata.Partition, sign int64) {
		size := pl.stocked(p)
		for _, n := range p.Removing() {
			d := disks[n]
			d.outgoing += sign * (size.Bytes + size.Growth)
			disks[n] = d
		}
	}
	var leisurely []*metadata.Partition
	for _, p := range pl.State.Partitions() {
		if p.Move != nil && steerable(pl.State.Job(p.Move.Job)) {
			leisurely = append(leisurely, p)
			count(p, -1)
		}
	}
	for _, p := range leisurely {
		if slices.ContainsFunc(p.Removing(), func(n ids.Node) bool { return due(n) && disks[n].excess() > 0 }) {
			moves = append(moves, metadata.Retarget{Partition: p.ID, Was: p.Target(), To: p.Target()})
			count(p, 1)
		}
	}
	return moves
}

// Problems names the disks that are filling, and says what is being done. A disk that is full has a problem of its own.
func (r *Reliever) Problems(v View) []api.Problem {
	var problems []api.Problem
	disks := v.disks()
	for _, n := range v.State.Members() {
		d := disks[n.ID]
		if r.since[n.ID].IsZero() || d.full || !d.filling() {
			continue
		}
		cause := problem.Cause{Code: api.DiskFilling, Remedy: r.remedy(v)}
		cause.Say("the disk of node %d is filling: it has %s free and should keep %s, and about %s were written to it in the last minute", n.ID,
			problem.Figure(units.Size(d.Free)), problem.Figure(units.Size(d.keptFree())), problem.Figure(units.Size(d.growth)))
		problems = append(problems, dated(cause.Problem(), r.since[n.ID]))
	}
	return problems
}

func (r *Reliever) remedy(v View) string {
	const makeRoom = "add a node, free space, raise --max-disk or shorten retention"
	switch {
	case !v.State.Level.Has(release.Placement):
		return "run `ebb rebalance`, or " + makeRoom
	case r.stuck:
		return fmt.Sprintf("%s; no replica can move, since the nodes that lack a copy have no room or would crowd a rack", makeRoom)
	}
	return fmt.Sprintf("nothing, if other nodes have room and the racks allow it: after %s a relief moves replicas there, at the setting move-rate", reliefAfter)
}
