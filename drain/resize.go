package drain

import (
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Resize returns the moves that give each of a topic's partitions so many
// replicas, and the reasons why some cannot have them.
func (v View) Resize(t *metadata.Topic, factor int) ([]metadata.Retarget, []api.Problem) {
	if staying := len(v.State.Staying()); factor > staying {
		return nil, []api.Problem{problem.Cause{
			Code:   api.NoReceiver,
			What:   fmt.Sprintf("%d replicas need as many nodes, and %d are staying", factor, staying),
			Remedy: "add nodes with `ebb serve --join`, or ask for fewer replicas",
		}.Problem()}
	}
	pl := v.newPlacer()
	var moves []metadata.Retarget
	var refused refusals
	for _, p := range t.Partitions {
		to := p.Target()
		for len(to) > factor {
			to = to.Without(pl.spare(p, to))
		}
		for len(to) < factor {
			n, no := pl.receiver(p, to, wish{})
			if no != nil {
				refused.add(pl, p, no)
				break
			}
			to = to.With(n)
		}
		if len(to) != len(p.Target()) {
			moves = append(moves, metadata.Retarget{Partition: p.ID, Was: p.Target(), To: to})
			pl.retarget(p, to)
		}
	}
	return moves, refused.problems(pl)
}
