package client

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/client/api"
)

// Quotas lists the quotas, by user and then by client id.
func (c *Client) Quotas(ctx context.Context) ([]api.Quota, error) {
	return callNewer[[]api.Quota](ctx, c, request{method: http.MethodGet, path: "/v1/quotas"})
}

// SetQuota creates or changes a quota, and lists the quotas. It holds for open connections too.
func (c *Client) SetQuota(ctx context.Context, change api.QuotaChange) ([]api.Quota, error) {
	return callNewer[[]api.Quota](ctx, c, request{http.MethodPatch, "/v1/quotas", change})
}

// DeleteQuota removes both rates of a quota, or returns ErrNotFound.
func (c *Client) DeleteQuota(ctx context.Context, user, clientID string) error {
	quotas, err := c.Quotas(ctx)
	if err != nil {
		return err
	}
	for _, q := range quotas {
		if q.User == user && q.ClientID == clientID {
			_, err := c.SetQuota(ctx, api.QuotaChange{User: user, ClientID: clientID, Produce: new(""), Consume: new("")})
			return err
		}
	}
	return failf(ErrNotFound, "there is no quota with user %q and client id %q", user, clientID)
}
