package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/ebb/ebb/client/api"
)

// Status reports the cluster's health, also when it has no quorum. It teaches
// the client the other nodes' addresses, on which later calls fall back.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	status, err := call[api.Status](ctx, c, request{method: http.MethodGet, path: "/v1/status"})
	if err != nil {
		return status, err
	}
	changed := c.nodes.learn(status.Nodes)
	if changed {
		if err := c.kafka.UpdateSeedBrokers(c.nodes.inTurn()...); err != nil {
			return status, fmt.Errorf("the status lists a node without a valid address: %w", err)
		}
	}
	if status.Controller < 0 {
		c.nodes.moveOn()
	}
	return status, nil
}

// Settings lists the cluster's settings.
func (c *Client) Settings(ctx context.Context) ([]api.Setting, error) {
	return call[[]api.Setting](ctx, c, request{method: http.MethodGet, path: "/v1/config"})
}

// SetSettings makes all the changes or none, and lists the settings. An empty
// value returns a setting to its default.
func (c *Client) SetSettings(ctx context.Context, changes map[string]string) ([]api.Setting, error) {
	return call[[]api.Setting](ctx, c, request{http.MethodPatch, "/v1/config", changes})
}

// SetMaintenance moves every leadership off a node, or allows them back. It
// does not wait: see WaitMaintenance.
func (c *Client) SetMaintenance(ctx context.Context, node int32, on bool) (api.Maintenance, error) {
	method := http.MethodDelete
	if on {
		method = http.MethodPut
	}
	return call[api.Maintenance](ctx, c, request{method: method, path: maintenancePath(node)})
}

// Maintenance says how far a node is from being ready for a restart.
func (c *Client) Maintenance(ctx context.Context, node int32) (api.Maintenance, error) {
	m, err := call[api.Maintenance](ctx, c, request{method: http.MethodGet, path: maintenancePath(node)})
	if lacksQuorum(m.Blockers) {
		c.nodes.moveOn()
	}
	return m, err
}

// RemoveNode takes a node out of the cluster for good. It is refused while the
// node has the only copy of a partition, unless acceptLoss is set.
func (c *Client) RemoveNode(ctx context.Context, node int32, acceptLoss bool) (api.Removal, error) {
	path := fmt.Sprintf("/v1/nodes/%d", node)
	if acceptLoss {
		path += "?accept_loss=true"
	}
	return call[api.Removal](ctx, c, request{method: http.MethodDelete, path: path})
}

// RemoveNodes is RemoveNode for several nodes, and returns them by id. If one is refused, none is
// removed. It passes over a node that is removed already, so a call that was cut short can be repeated.
func (c *Client) RemoveNodes(ctx context.Context, nodes []int32, acceptLoss bool) ([]api.Removal, error) {
	body := api.RemovalRequest{Nodes: nodes, AcceptLoss: acceptLoss}
	return callNewer[[]api.Removal](ctx, c, request{http.MethodPost, "/v1/removals", body})
}

func maintenancePath(node int32) string { return fmt.Sprintf("/v1/nodes/%d/maintenance", node) }
