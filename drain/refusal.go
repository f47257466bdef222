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
	// why is the furthest rule that any node reached. It is noObjection if every node that stays has a copy already.
	why objection
	// unavailable are the nodes that lack a copy but may not, or cannot, take one.
	unavailable metadata.Nodes
	// roomiest is the node with the most room, of those that lack only space.
	roomiest *load
}

// note takes in the objection to one node.
func (no *refusal) note(why objection, l *load) {
	no.why = max(no.why, why)
	switch why {
	case unavailable:
		no.unavailable = append(no.unavailable, l.ID)
	case lacksSpace:
		if no.roomiest == nil || l.room() > no.roomiest.room() {
			no.roomiest = l
		}
	}
}

// refusals gathers the partitions that found no receiver.
type refusals struct {
	problem.List
	// some means that at least one partition was refused.
	some bool
	// lacking are the partitions that wait for disk space, by the node that has the most.
	lacking map[ids.Node][]*metadata.Partition
}

// add puts a refusal into words. One for want of space waits until it is known how much is lacking in all.
func (rs *refusals) add(pl *placer, p *metadata.Partition, no *refusal) {
	rs.some = true
	var cause problem.Cause
	switch {
	case no.why == lacksSpace:
		if rs.lacking == nil {
			rs.lacking = map[ids.Node][]*metadata.Partition{}
		}
		rs.lacking[no.roomiest.ID] = append(rs.lacking[no.roomiest.ID], p)
		return
	case no.why == fewerRacks:
		cause.Code = api.Rack
		cause.What = "every node that could take a copy would leave the partition in fewer racks"
		cause.Remedy = "add a node in the same rack, or accept the risk with --accept-fewer-racks"
	case len(no.unavailable) > 0:
		nodes := problem.Nodes(no.unavailable)
		cause.Code = api.NoReceiver
		cause.What = fmt.Sprintf("only %s could take a copy, but is down, stopping or excluded", nodes)
		cause.Remedy = fmt.Sprintf("start %s or leave it out of --exclude, or add a node with `ebb serve --join`", nodes)
	default:
		cause.Code = api.NoReceiver
		cause.What = "every node that stays has a copy already"
		cause.Remedy = "add a node with `ebb serve --join`, or lower the replication factor with `ebb topic alter TOPIC -r N`"
	}
	rs.Add(cause, pl.State, p.ID)
}

// problems returns the refusals. It is to be called once, when all partitions have been placed.
func (rs *refusals) problems(pl *placer) []api.Problem {
	for _, l := range pl.loads {
		var partitions []ids.Partition
		shortfall := -l.room()
		for _, p := range rs.lacking[l.ID] {
			partitions = append(partitions, p.ID)
			shortfall += pl.Board.Size(p).Bytes
		}
		if len(partitions) > 0 {
			cause := problem.Cause{Code: api.NoSpace, Remedy: "free disk space or raise --max-disk there, shorten retention, or add a node"}
			cause.Say("node %d is %s short of taking its copies and keeping %s free",
				l.ID, problem.Figure(units.Size(max(shortfall, 1))), problem.Figure(units.Size(l.keptFree())))
			rs.Add(cause, pl.State, partitions...)
		}
	}
	return rs.Problems()
}
