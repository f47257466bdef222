package broker

import (
	"context"
	"fmt"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
)

// afterFinish announces the further listeners once the cluster's level has them. Until then the status says why they lead nowhere.
func (n *incarnation) afterFinish(ctx context.Context, announce func(context.Context)) {
	const key = "listeners wait"
	n.notices.Post(key, problem.Notice{Cause: problem.Cause{
		Code: api.ListenerDiffers,
		What: fmt.Sprintf("the further listeners of node %d need cluster level %d, and name no nodes to their clients until then",
			n.process.Node, release.Listeners.Level()),
		Remedy: "upgrade every node, and then run `ebb upgrade finish`",
	}})
	defer n.notices.Withdraw(key)
	for ctx.Err() == nil {
		changed := n.member.Quorum.Changed()
		if n.member.Quorum.State().Level.Has(release.Listeners) {
			announce(ctx)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
