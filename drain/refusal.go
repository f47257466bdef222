package drain

import (
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// refusal is why a partition finds no receiver.
type refusal struct {
	code api.ProblemCode
	// barred are the nodes that lack a copy but may not, or cannot, take one.
	barred metadata.Nodes
}

// refusals gathers the partitions that found no receiver.
type refusals struct {
	problem.List
	some bool
	// lacking are the partitions that wait for disk space, by the node that has the most.
	lacking map[ids.Node][]*metadata.Partition
}

func (rs *refusals) add(pl *placer, p *metadata.Partition, no *refusal) {
	cause := problem.Cause{Code: no.code}
	rs.some = true
	switch {
	case no.code == api.NoSpace:
		if rs.lacking == nil {
			rs.lacking = map[ids.Node][]*metadata.Partition{}
		}
		rs.lacking[no.barred[0]] = append(rs.lacking[no.barred[0]], p)
		return
	case no.code == api.Rack:
		cause.What = "every node that could take a copy would leave the partition in fewer racks"
		cause.Remedy = "add a node in the same rack, or accept the risk with --accept-fewer-racks"
	case len(no.barred) > 0:
		cause.What = fmt.Sprintf("only %s could take a copy, but is down, stopping or excluded", problem.Nodes(no.barred))
		cause.Remedy = fmt.Sprintf("start %s or leave it out of --exclude, or add a node with `ebb serve --join`", problem.Nodes(no.barred))
	default:
		cause.What = "every node that stays has a copy already"
		cause.Remedy = "add a node with `ebb serve --join`, or lower the replication factor with `ebb topic alter TOPIC -r N`"
	}
	rs.Add(cause, pl.State, p.ID)
}

// problems is to be called once, when all have been placed.
func (rs *refusals) problems(pl *placer) []api.Problem {
	for _, l := range pl.loads {
		var partitions []ids.Partition
		shortfall := -l.room()
		for _, p := range rs.lacking[l.ID] {
			partitions, shortfall = append(partitions, p.ID), shortfall+pl.Board.Size(p).Bytes
		}
		if len(partitions) > 0 {
			rs.Add(problem.Cause{
				Code: api.NoSpace,
				What: fmt.Sprintf("node %d is %s short of taking its copies and keeping %s free",
					l.ID, units.Size(max(shortfall, 1)), units.Size(l.keptFree())),
				Remedy: "free disk space or raise --max-disk there, shorten retention, or add a node",
			}, pl.State, partitions...)
		}
	}
	return rs.Problems()
}
