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
	reached := n.awaitLevel(ctx, release.Listeners)
	if reached {
		announce(ctx)
	}
}

// checkTransitionLevel refuses a transition where no record of demands could keep it from opening a secured node.
// It is called with what the directory knows, before any port is open, and again once the node has joined.
func (n *incarnation) checkTransitionLevel(tooLow bool) error {
	if !n.cfg.Security.Transitional.waives().Any() || !tooLow {
		return nil
	}
	return fmt.Errorf("%w: %s needs cluster level %d; start the node as before, and run `ebb upgrade finish`",
		ErrConfig, release.Transition, release.Transition.Level())
}

// recordDemandsLater makes the record as soon as the cluster's level allows one.
func (n *incarnation) recordDemandsLater(ctx context.Context) {
	reached := n.awaitLevel(ctx, release.Transition)
	if !reached {
		return
	}
	if err := n.recordDemands(); err != nil {
		n.log.Warn("cannot record that this node is secured; its next start will", "error", err)
	}
}

// awaitLevel reports whether the cluster's level has a feature before ctx ends.
func (n *incarnation) awaitLevel(ctx context.Context, feature release.Feature) bool {
	for ctx.Err() == nil {
		changed := n.member.Quorum.Changed()
		if n.member.Quorum.State().Level.Has(feature) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}
