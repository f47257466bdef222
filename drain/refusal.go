package drain

import (
	"fmt"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// refusals gathers the partitions that found no receiver.
type refusals struct {
	problem.List
	job *metadata.Job
	// lacking are the partitions that wait for disk space, by the node that has the most.
	lacking map[ids.Node][]*metadata.Partition
}

// add puts a refusal into words. One for want of space waits until it is known how much is lacking in all.
func (rs *refusals) add(pl *placer, p *metadata.Partition, no *placement.Refusal) {
	// A node that the job itself empties, or that --to leaves out, is no news to the operator.
	unavailable := no.Unavailable.Without(rs.job.Node).Without(p.Target().Without(rs.job.Exclude...)...)
	cause := problem.Cause{Code: api.NoReceiver}
	switch {
	case no.Rule == placement.NoRoom:
		if rs.lacking == nil {
			rs.lacking = map[ids.Node][]*metadata.Partition{}
		}
		rs.lacking[no.Roomiest] = append(rs.lacking[no.Roomiest], p)
		return
	case no.Rule == placement.FewerRacks && rs.job.Kind == metadata.KindReassign:
		cause.Code = api.Rack
		cause.What = "every node that could take a copy is in a rack that has one already"
		cause.Remedy = "start the nodes of the other racks, or add one there"
	case no.Rule == placement.FewerRacks:
		cause.Code = api.Rack
		cause.What = "every node that could take a copy would leave the partition in fewer racks, or crowd one"
		cause.Remedy = "add a node in the rack that would lose a copy, or accept the risk with --accept-fewer-racks"
		if len(rs.job.To) > 0 {
			cause.Remedy = "name a node of the rack that would lose a copy in --to, or accept the risk with --accept-fewer-racks"
		}
	case len(rs.job.To) > 0:
		cause.What = "no node in --to can take a copy: " + pl.whyNotNamed(rs.job, p)
		cause.Remedy = "name another node in --to, or leave --to out"
	case len(unavailable) > 0:
		nodes := problem.Nodes(unavailable)
		cause.What = fmt.Sprintf("every node that could take a copy is down, stopping or excluded: %s", nodes)
		cause.Remedy = fmt.Sprintf("start %s, or add a node with `ebb serve --join`", nodes)
		if len(unavailable.Within(rs.job.Exclude)) > 0 {
			cause.Remedy = fmt.Sprintf("exclude fewer nodes, start %s, or add a node with `ebb serve --join`", nodes)
		}
	default:
		cause.What = "every node that stays has a copy already"
		cause.Remedy = "add a node with `ebb serve --join`, or lower the replication factor with `ebb topic alter TOPIC -r N`"
	}
	rs.Add(cause, pl.State, p.ID)
}

// whyNotNamed says what keeps each node in a job's --to from a partition.
func (pl *placer) whyNotNamed(j *metadata.Job, p *metadata.Partition) string {
	var reasons []string
	for _, id := range j.To {
		why := "is down or stopping"
		switch {
		case pl.State.Node(id).Leaving():
			why = "is leaving"
		case p.Settled().Has(id):
			why = "has one already, and copies must be on distinct nodes"
		case pl.target(p).Has(id):
			why = "is to get one from another job, and copies must be on distinct nodes"
		case j.Exclude.Has(id):
			why = "is excluded"
		}
		reasons = append(reasons, fmt.Sprintf("node %d %s", id, why))
	}
	return strings.Join(reasons, "; ")
}

// problems returns the refusals. It is to be called once, when the placer has noted all that was placed.
func (rs *refusals) problems(pl *placer) []api.Problem {
	if len(rs.lacking) == 0 {
		return rs.Problems()
	}
	disks := pl.disks()
	for _, n := range pl.State.Nodes {
		var partitions []ids.Partition
		shortfall := -disks[n.ID].room()
		for _, p := range rs.lacking[n.ID] {
			partitions = append(partitions, p.ID)
			shortfall += pl.Board.Size(p).Bytes
		}
		if len(partitions) > 0 {
			cause := problem.Cause{Code: api.NoSpace, Remedy: "free disk space or raise --max-disk there, shorten retention, or add a node"}
			cause.Say("node %d is %s short of taking its copies and keeping %s free",
				n.ID, problem.Figure(units.Size(max(shortfall, 1))), problem.Figure(units.Size(disks[n.ID].keptFree())))
			rs.Add(cause, pl.State, partitions...)
		}
	}
	return rs.Problems()
}
