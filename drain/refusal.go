package drain

import (
	"fmt"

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
func (rs *refusals) add(v View, p *metadata.Partition, no *placement.Refusal) {
	named := rs.job.To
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
		cause.What = "every node that could take a copy would leave the partition in fewer racks"
		cause.Remedy = "add a node in a rack that would be left without a copy, or accept the risk with --accept-fewer-racks"
	case len(named) > 0 && p.Target().HasAll(named):
		cause.What = fmt.Sprintf("--to names only %s, where there is a copy already, and copies must be on distinct nodes", problem.Nodes(named))
		cause.Remedy = "name another node in --to as well, or leave --to out"
	case len(named) > 0:
		cause.What = fmt.Sprintf("of the nodes in --to only %s could take a copy, but is down, stopping, leaving or excluded",
			problem.Nodes(named.Without(p.Target()...)))
		cause.Remedy = "start it, or name another node in --to"
	case len(unavailable) > 0:
		nodes := problem.Nodes(unavailable)
		cause.What = fmt.Sprintf("only %s could take a copy, but is down, stopping or excluded", nodes)
		cause.Remedy = fmt.Sprintf("start %s or leave it out of --exclude, or add a node with `ebb serve --join`", nodes)
	default:
		cause.What = "every node that stays has a copy already"
		cause.Remedy = "add a node with `ebb serve --join`, or lower the replication factor with `ebb topic alter TOPIC -r N`"
	}
	rs.Add(cause, v.State, p.ID)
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
