package main

import (
	"context"
	"slices"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/release"
)

// versionsFor is all that the search for a newer node can add to a status.
const versionsFor = 2 * time.Second

// addVersions completes a status that came from a node of level 1, if a newer node answers.
func addVersions(ctx context.Context, c *client.Client, status *api.Status) {
	if status.Level != 0 || len(status.Nodes) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, versionsFor)
	defer cancel()
	upgrade, err := c.Upgrade(ctx)
	begun := slices.ContainsFunc(upgrade.Nodes, func(n api.NodeRelease) bool { return n.Version != "" })
	if err == nil && begun {
		release.Annotate(status, upgrade)
	}
}
