package drain

import (
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
)

// Crowded names the partitions that break the rule of racks, and that no job is about to change.
func (v View) Crowded() []api.Problem {
	return v.crowded(nil, problem.Cause{
		Code:   api.Rack,
		What:   "replicas share a rack, though another rack could have one of them",
		Remedy: "run `ebb rebalance`; if that leaves some, start the nodes of the other racks, or make room on them",
	})
}

// crowded passes over the partitions that a plan changes.
func (v View) crowded(planned map[ids.Partition]bool, cause problem.Cause) []api.Problem {
	sizes := v.rackSizes()
	if len(sizes) < 2 {
		return nil
	}
	var crowded problem.List
	var racks []string
	for _, p := range v.State.Partitions() {
		racks = racks[:0]
		changing := p.Move != nil || planned[p.ID]
		for _, id := range p.Replicas {
			n := v.State.Node(id)
			racks = append(racks, n.Rack)
			changing = changing || n.Leaving()
		}
		if !changing && sizes.Crowded(racks) {
			crowded.Add(cause, v.State, p.ID)
		}
	}
	return crowded.Problems()
}
