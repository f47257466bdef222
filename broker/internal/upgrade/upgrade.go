// Package upgrade says which ebb each node runs, and raises the cluster's level when an
// operator asks. It works on any node, since the controller may run an older release.
package upgrade

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

const (
	// askCatchUp returns once a node has all that was committed, and so has marked its directory with the level.
	askCatchUp peer.Method[struct{}, struct{}] = "upgrade.catch-up"

	// syncFor covers an election, and raiseFor a few attempts to find the quorum's leader idle.
	syncFor  = 3 * time.Second
	raiseFor = 6 * time.Second
	// catchUpFor is how long a finish waits for a node. With raiseFor it stays below the 10 s that the client waits.
	catchUpFor = 2 * time.Second
)

// Config is what an Upgrader works with.
type Config struct {
	// Self is this incarnation and its release.
	Self      metadata.Install
	Metadata  *quorum.Node
	Transport *peer.Transport
	Logger    *slog.Logger
}

// Upgrader is one node's part in an upgrade. It is safe for concurrent use.
type Upgrader struct{ Config }

// New returns an upgrader that answers other nodes at once.
func New(cfg Config) *Upgrader {
	u := &Upgrader{cfg}
	askCatchUp.Handle(cfg.Transport, func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, cfg.Metadata.Sync(ctx)
	})
	askInstalls.Handle(cfg.Transport, u.serveInstalls)
	return u
}

// Glance describes the upgrade from this node's copy of the metadata, which may lag.
func (u *Upgrader) Glance(ctx context.Context) api.Upgrade {
	described, _ := u.plan(ctx, u.Metadata.State())
	return described
}

// Status describes the upgrade. Without a quorum it gives what this node knows, and says so.
func (u *Upgrader) Status(ctx context.Context) api.Upgrade {
	syncing, cancel := context.WithTimeout(ctx, syncFor)
	defer cancel()
	silent := u.Metadata.Sync(syncing)
	described := u.Glance(ctx)
	if silent != nil && described.State != api.UpgradeFinished {
		release.Block(&described, problem.Cause{
			Code:   api.NoQuorum,
			What:   "the metadata quorum does not answer, so this may be out of date, and a finish that was begun may still take effect",
			Remedy: "start the nodes that are down; `ebb status` names them",
		}.Problem())
	}
	return described
}

// Finish raises the level if the upgrade is ready. It describes the upgrade as it then stands.
// After an error the level may still rise.
func (u *Upgrader) Finish(ctx context.Context, dryRun bool) (api.Upgrade, error) {
	described, err := u.raise(ctx, dryRun)
	if err == nil && described.State == api.UpgradeFinished {
		described.Unconfirmed = u.awaitNodes(ctx)
	}
	return described, err
}

func (u *Upgrader) raise(ctx context.Context, dryRun bool) (api.Upgrade, error) {
	ctx, cancel := context.WithTimeout(ctx, raiseFor)
	defer cancel()
	for {
		if err := u.Metadata.Sync(ctx); err != nil {
			return api.Upgrade{}, err
		}
		before, command := u.plan(ctx, u.Metadata.State())
		if before.State != api.UpgradeReady || dryRun {
			return before, nil
		}
		_, err := u.Metadata.Propose(ctx, metadata.Command{Raise: &command})
		if refusal, refused := errors.AsType[*metadata.Error](err); refused && refusal.Kind == metadata.Stale {
			continue // A node has started, or another finish was first.
		}
		if err != nil {
			return api.Upgrade{}, err
		}
		u.Logger.Info("raised the cluster level; no node can go back to an older ebb now", "level", command.To)
		after := u.Glance(ctx)
		after.Raised = true
		after.Brings = before.Brings
		return after, nil
	}
}

// awaitNodes lets the nodes that are up mark their directories. It returns the others, which do so when they catch up.
func (u *Upgrader) awaitNodes(ctx context.Context) (unconfirmed []int32) {
	ctx, cancel := context.WithTimeout(ctx, catchUpFor)
	defer cancel()
	nodes := u.Metadata.State().Members()
	confirmed := make([]bool, len(nodes))
	var asking sync.WaitGroup
	for i, n := range nodes {
		if n.Up {
			asking.Go(func() {
				_, err := askCatchUp.Call(ctx, u.Transport, n.ID, struct{}{})
				confirmed[i] = err == nil
			})
		}
	}
	asking.Wait()
	for i, n := range nodes {
		if !confirmed[i] {
			unconfirmed = append(unconfirmed, int32(n.ID))
		}
	}
	return unconfirmed
}

// plan describes the upgrade of a state, and returns the command that would finish it.
func (u *Upgrader) plan(ctx context.Context, state *metadata.State) (api.Upgrade, metadata.Raise) {
	installs := state.Installs()
	u.complete(ctx, state, installs)
	var nodes []api.NodeRelease
	for _, install := range installs {
		n, r := state.Node(install.Node), install.Release.OrFirst()
		nodes = append(nodes, api.NodeRelease{
			ID:       int32(n.ID),
			Address:  n.Address,
			Up:       n.Up,
			Version:  r.Version,
			MinLevel: int(r.MinLevel),
			MaxLevel: int(r.MaxLevel),
		})
	}
	return release.Assess(state.Level, nodes, u.Self.Release), metadata.Raise{To: state.Level + 1, Nodes: installs}
}
