package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/ebb/ebb/client/api"
)

// AcceptLoss has partitions that are offline or have forked go on with a copy
// that may lack committed records. It cannot be undone.
func (c *Client) AcceptLoss(ctx context.Context, r api.LossRequest) ([]api.Loss, error) {
	return callNewer[[]api.Loss](ctx, c, request{http.MethodPost, "/v1/accept-loss", r})
}

// Leftovers lists the data that a node has set aside, because nothing accounts for it.
func (c *Client) Leftovers(ctx context.Context, node int32) ([]api.Leftover, error) {
	return callNewer[[]api.Leftover](ctx, c, request{method: http.MethodGet, path: leftoversPath(node)})
}

// Discard removes a node's leftovers for good, and lists them. It is refused while a partition is offline.
func (c *Client) Discard(ctx context.Context, node int32) ([]api.Leftover, error) {
	return callNewer[[]api.Leftover](ctx, c, request{method: http.MethodDelete, path: leftoversPath(node)})
}

func leftoversPath(node int32) string { return fmt.Sprintf("/v1/nodes/%d/leftovers", node) }
