package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// CheckSecurity says what each node has in use, and whether the next step of a change to that is safe.
// It lists the clients that would be locked out, of those that are connected or have been within the given time.
func (c *Client) CheckSecurity(ctx context.Context, within time.Duration) (api.Security, error) {
	query := url.Values{"since": {within.String()}}
	return callNewer[api.Security](ctx, c, request{method: http.MethodGet, path: "/v1/security?" + query.Encode()})
}

// WaitSecurity returns nil once CheckSecurity finds the cluster ready, and ctx's error if that ends first, each with the
// latest answer. It outlasts nodes that go away. It makes no other call, since that might be listed as locked out. progress may be nil.
func (c *Client) WaitSecurity(ctx context.Context, within time.Duration, progress func(api.Security)) (api.Security, error) {
	last := api.Security{Blockers: []api.Problem{}, Nodes: []api.NodeSecurity{}, Lockouts: []api.Lockout{}, Admins: []string{}}
	for {
		latest, err := c.CheckSecurity(ctx, within)
		switch {
		case err == nil:
			last = latest
		case errors.Is(err, ErrUnreachable), errors.Is(err, ErrUnavailable):
			silence := api.Problem{Code: api.NoQuorum, Message: err.Error(), Remedy: "start the nodes that are down", Partitions: []string{}}
			last.Blockers = []api.Problem{silence}
		default:
			return last, err
		}
		if progress != nil {
			progress(last)
		}
		if last.Ready {
			return last, nil
		}
		if !await.Pause(ctx, pollInterval) {
			return last, ctx.Err()
		}
	}
}
