package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ebb/ebb/internal/await"
)

const (
	// transferTimeout bounds one request that may carry the largest batch.
	transferTimeout = 30 * time.Second
	// transferFor covers the fencing of a silent leader, and a restart.
	transferFor = time.Minute
)

// Transfer makes one of the calls of `ebb backup` and `ebb restore`, whose documents belong to the server's code and may change
// with it. While the cluster cannot answer, it asks again for a minute.
func Transfer[Reply, Body any](ctx context.Context, c *Client, path string, body Body) (Reply, error) {
	began := time.Now()
	for pause := retryDelay; ; pause = min(2*pause, time.Second) {
		reply, err := call[Reply](ctx, c, request{method: http.MethodPost, path: path, body: body})
		passing := errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnreachable)
		if !passing || time.Since(began) > transferFor {
			return reply, err
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return reply, err
		}
	}
}

// ClusterID returns the id that the cluster has for life.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	described, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return "", c.kafkaFailure("the cluster", err, "")
	}
	return described.Cluster, nil
}
