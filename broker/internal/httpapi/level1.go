package httpapi

import (
	"cmp"
	"context"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/release"
)

// checkLevel refuses a request of which a controller of level 1 would drop a part without a word.
func (s *server) checkLevel(ctx context.Context, request controller.Request) error {
	var what string
	switch {
	case s.Metadata.State().Level.Has(release.Placement):
		return nil
	case len(request.Options.To) > 0:
		what = "naming a drain's receivers"
	case len(request.Topics) > 0:
		what = "changing the replicas of several topics together"
	default:
		return nil
	}
	// This node may not have heard of the finish yet.
	state, err := s.freshState(ctx)
	if err != nil || state.Level.Has(release.Placement) {
		return err
	}
	return state.TooLow(what, release.Placement.Level())
}

// nameProtocols completes what nodes of level 1 have said. They have only classic groups, and do not say so.
func nameProtocols(groups []api.Group) {
	for i, g := range groups {
		groups[i].Protocol = cmp.Or(g.Protocol, "classic")
	}
}
