package control

import (
	"context"
	"log/slog"
	"slices"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// narrate logs each change to nodes and jobs once: on the controller of the moment.
func (c *Controller) narrate(ctx context.Context) {
	old, led := c.cfg.Metadata.State(), false
	for ctx.Err() == nil {
		changed, state := c.cfg.Metadata.Changed(), c.cfg.Metadata.State()
		_, leading := c.cfg.Metadata.Leading()
		if leading && !led {
			c.cfg.Logger.Info("this node is the controller")
		}
		if leading {
			tellNodes(c.cfg.Logger, old, state)
			tellJobs(c.cfg.Logger, old, state)
		}
		old, led = state, leading
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func tellNodes(log *slog.Logger, old, state *cluster.State) {
	for _, n := range state.Nodes {
		switch was := old.Node(n.ID); {
		case was == nil:
			log.Info("node joined", "id", n.ID, "address", n.Address, "rack", n.Rack)
			continue
		case was == n:
		case n.Removed && !was.Removed:
			log.Info("node removed", "id", n.ID)
		case n.Disk != was.Disk:
			log.Warn("node is back with an empty disk; its replicas are rebuilt", "id", n.ID, "address", n.Address)
		case n.Incarnation != was.Incarnation, n.Up && !was.Up:
			log.Info("node is back", "id", n.ID, "address", n.Address)
		case was.Up && !n.Up && n.Stopping:
			log.Info("node stopped", "id", n.ID)
		case was.Up && !n.Up:
			log.Warn("node is down, and has left every in-sync set", "id", n.ID)
		case n.Maintenance != was.Maintenance:
			log.Info("maintenance changed", "id", n.ID, "on", n.Maintenance)
		}
		if votes := state.Votes(n); votes != old.Votes(old.Node(n.ID)) {
			log.Info("quorum seat changed", "id", n.ID, "voter", votes)
		}
	}
}

func tellJobs(log *slog.Logger, old, state *cluster.State) {
	for _, j := range state.Jobs {
		was := old.Job(j.ID)
		if was == j {
			continue
		}
		log := log.With("kind", j.Kind)
		if j.Node != ids.NoNode {
			log = log.With("id", j.Node)
		}
		if was == nil || was.Phase != j.Phase {
			log.Info("job "+string(j.Phase), "bytes", j.BytesTotal, "copies", j.Copies)
		}
		for _, e := range j.Events {
			if was == nil || !slices.Contains(was.Events, e) {
				log.Info("job changed", "what", e.What)
			}
		}
	}
}
