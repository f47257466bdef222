package controller

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// reportEvery is the time between two looks at the status for the log.
const reportEvery = 3 * time.Second

// narrate logs each change to nodes and jobs once: on the controller of the moment.
func (c *Controller) narrate(ctx context.Context) {
	old := c.cfg.Metadata.State()
	led := false
	for ctx.Err() == nil {
		changed := c.cfg.Metadata.Changed()
		state := c.cfg.Metadata.State()
		_, leading := c.cfg.Metadata.Leading()
		if leading && !led {
			c.cfg.Logger.Info("this node is the controller")
		}
		if leading {
			tellNodes(c.cfg.Logger, old, state)
			tellJobs(c.cfg.Logger, old, state)
		}
		old = state
		led = leading
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// report logs the problems of the status that have lasted from one look to the
// next, and their end. The controller does, or every node when there is none.
func (c *Controller) report(ctx context.Context) {
	type key struct {
		code   api.ProblemCode
		remedy string // Unlike the message, it has no figures that change.
	}
	// told has the problems of the last look, and says of each whether it has been logged.
	var told map[key]bool
	for ctx.Err() == nil {
		standing := map[key]bool{}
		for _, p := range c.problems(ctx) {
			k := key{p.Code, p.Remedy}
			already, seen := told[k]
			if seen && !already {
				c.cfg.Logger.Warn(p.Message, "code", p.Code, "remedy", p.Remedy)
			}
			standing[k] = seen
		}
		for k, already := range told {
			if _, stands := standing[k]; already && !stands && ctx.Err() == nil {
				c.cfg.Logger.Info("a problem is no longer reported here", "code", k.code)
			}
		}
		told = standing
		await.Pause(ctx, reportEvery)
	}
}

// problems returns what this node is to log of the status. It takes the lock.
func (c *Controller) problems(ctx context.Context) []api.Problem {
	asking, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	if err := c.cfg.Metadata.Sync(asking); err != nil {
		// Without a roll call the cause advises nothing that cannot be undone.
		return []api.Problem{problem.NoQuorum(c.cfg.Metadata.State(), problem.RollCall{}).Problem()}
	}
	term, leading := c.cfg.Metadata.Leading()
	c.lock()
	defer c.mu.Unlock()
	if !leading || c.core.term != term {
		return nil
	}
	return c.core.status(c.cfg.Process.Node).Problems
}

func tellNodes(log *slog.Logger, old, state *metadata.State) {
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

func tellJobs(log *slog.Logger, old, state *metadata.State) {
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
