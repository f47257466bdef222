package upgrade

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// A node of level 1 drops the release from a registration that it passes on, and from the snapshots that
// it writes. So a release that one node's metadata lacks may be known to another, or to the node that runs it.

const (
	// askInstalls returns the releases that a node knows of.
	askInstalls peer.Method[struct{}, []metadata.Install] = "upgrade.installs"
	// askFor is all that a silent node can add to a status.
	askFor = 500 * time.Millisecond
)

func unreported(install metadata.Install) bool { return install.Release == release.Release{} }

func (u *Upgrader) serveInstalls(context.Context, struct{}) ([]metadata.Install, error) {
	installs := append(u.Metadata.State().Installs(), u.Self)
	return slices.DeleteFunc(installs, unreported), nil
}

// complete fills in the releases that are missing, as far as the nodes that are up know them.
func (u *Upgrader) complete(ctx context.Context, state *metadata.State, installs []metadata.Install) {
	if !slices.ContainsFunc(installs, unreported) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	answers := make([][]metadata.Install, len(installs))
	var asking sync.WaitGroup
	for i, install := range installs {
		if state.Node(install.Node).Up || install.Node == u.Self.Node {
			// A node of level 1 does not know the call, and has nothing to tell.
			asking.Go(func() { answers[i], _ = askInstalls.Call(ctx, u.Transport, install.Node, struct{}{}) })
		}
	}
	asking.Wait()
	for _, known := range slices.Concat(answers...) {
		// What an earlier incarnation ran says nothing: the node may have gone back since.
		i := slices.IndexFunc(installs, func(install metadata.Install) bool { return install.Process == known.Process })
		if i >= 0 {
			installs[i] = known
		}
	}
}
