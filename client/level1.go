package client

import (
	"context"
	"errors"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/release"
)

// pastLevel1 makes a call about an upgrade, which a node of level 1 does not know. Such a node names the
// others, of which one may be newer. If none is, the answer is worked out here.
func (c *Client) pastLevel1(ctx context.Context, ask func() (api.Upgrade, error)) (api.Upgrade, error) {
	upgrade, err := ask()
	if !errors.Is(err, ErrUnreachable) {
		return upgrade, err
	}
	status, err := c.Status(ctx)
	if err != nil {
		return upgrade, err
	}
	upgrade, err = ask()
	if !errors.Is(err, ErrUnreachable) || status.Level != 0 || len(status.Nodes) == 0 {
		return upgrade, err
	}
	var nodes []api.NodeRelease
	for _, n := range status.Nodes {
		nodes = append(nodes, api.NodeRelease{ID: n.ID, Address: n.Address, Up: n.Up, MinLevel: 1, MaxLevel: 1})
	}
	return release.Assess(1, nodes, release.This()), nil
}
