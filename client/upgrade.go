package client

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/client/api"
)

// Upgrade says which ebb each node runs, and what is left to do for the next cluster level.
func (c *Client) Upgrade(ctx context.Context) (api.Upgrade, error) {
	return c.askOfUpgrade(ctx, func() (api.Upgrade, error) {
		return call[api.Upgrade](ctx, c, request{method: http.MethodGet, path: "/v1/upgrade"})
	})
}

// FinishUpgrade raises the cluster's level, after which no node can go back to an older ebb. It does nothing if there is
// nothing to raise. While a node does not support the level it returns ErrRefused, and the upgrade with its blockers.
func (c *Client) FinishUpgrade(ctx context.Context, dryRun bool) (api.Upgrade, error) {
	blocked := func(u api.Upgrade) bool { return u.State == api.UpgradeBlocked && !u.Raised }
	finish := request{http.MethodPost, "/v1/upgrade/finish", api.FinishRequest{DryRun: dryRun}}
	upgrade, err := c.askOfUpgrade(ctx, func() (api.Upgrade, error) { return submit(ctx, c, finish, blocked) })
	if blocked(upgrade) {
		return upgrade, refusal("the finish is", upgrade.Blockers)
	}
	return upgrade, err
}
