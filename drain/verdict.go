package drain

import (
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// SafeToStop reports whether a node's drain is declared, it holds no replica,
// leadership or vote, and no partition that it held is short. A copy that is
// damaged or has forked counts as missing, and so does one whose node has fallen
// silent. The view's state must come from a linearizable read. The problems name
// the short partitions.
func (v View) SafeToStop(node ids.Node) (bool, []api.Problem) {
	j := v.State.JobFor(metadata.KindDrain, node)
	if j == nil || j.Phase != metadata.Done || !v.State.Finished(j) {
		return false, nil
	}
	var short problem.List
	for _, id := range j.Held {
		_, p := v.State.Partition(id)
		if p == nil {
			continue
		}
		proven := v.proven(p)
		if len(proven) >= p.Factor() {
			continue
		}
		for _, n := range p.Settled().Without(proven...) {
			short.Add(v.notCurrent(p, n), v.State, id)
		}
	}
	problems := short.Problems()
	return len(problems) == 0, problems
}
