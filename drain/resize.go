package drain

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Resize returns the moves that give each partition of some topics so many
// replicas, and the reasons why some cannot have them.
func (v View) Resize(factor int, topics ...*metadata.Topic) ([]metadata.Retarget, []api.Problem) {
	if staying := len(v.State.Staying()); factor > staying {
		return nil, []api.Problem{problem.Cause{
			Code:   api.NoReceiver,
			What:   fmt.Sprintf("%d replicas need as many nodes, and %d are staying", factor, staying),
			Remedy: "add nodes with `ebb serve --join`, or ask for fewer replicas",
		}.Problem()}
	}
	pl := v.newPlacer()
	racks := len(v.rackSizes())
	var partitions []*metadata.Partition
	var wishes []placement.Wish
	for _, t := range topics {
		for _, p := range t.Partitions {
			was := p.Target()
			w := placement.Wish{Ref: pl.ref(p), Factor: factor}
			switch {
			case len(was) == factor:
				continue
			case len(was) > factor:
				w.Avoid = v.spare(p, len(was)-factor)
			case t.Internal():
				w.Keep = was // Nobody has asked for this copy, and one in the same rack is better than none.
			default:
				w.Keep = was
				w.Racks = min(v.span(was)+factor-len(was), racks)
			}
			partitions = append(partitions, p)
			wishes = append(wishes, w)
		}
	}
	j := &metadata.Job{Kind: metadata.KindReassign}
	outcomes := pl.cluster(v.forJob(j)).Place(wishes)
	refused := refusals{job: j}
	for i, p := range partitions {
		pl.note(p, outcomes[i].Replicas)
		if no := outcomes[i].Refusal; no != nil {
			refused.add(pl, p, no)
		}
	}
	return retargets(partitions, outcomes), refused.problems(pl)
}

// spare returns at most so many replicas that go first, whatever the model would choose. It lists the least useful first.
func (v View) spare(p *metadata.Partition, most int) metadata.Nodes {
	incomplete := p.Target().Without(p.Complete()...)
	silent := p.Target().That(func(n ids.Node) bool { return !v.alive(n) })
	behind := p.Target().Without(p.ISR...)
	leaving := p.Target().That(func(n ids.Node) bool { return v.State.Node(n).Leaving() })
	spare := incomplete.With(slices.Concat(silent, behind, leaving)...)
	return spare[:min(len(spare), most)]
}
