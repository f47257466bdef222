package client

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/client/api"
)

// Audit returns the recent changes and refusals of the whole cluster, oldest first.
func (c *Client) Audit(ctx context.Context) ([]api.AuditEntry, error) {
	return callNewer[[]api.AuditEntry](ctx, c, request{method: http.MethodGet, path: "/v1/audit"})
}
