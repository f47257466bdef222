package main

import (
	"context"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/backup"
)

// overHTTP is a cluster as a backup.Source and a backup.Target. Package client may not know their documents.
type overHTTP struct{ c *client.Client }

// reach fails at once for a cluster that is not there or too old, for which a transfer would wait. It also
// learns of the other nodes, to which the client turns if this one stops.
func reach(ctx context.Context, c *client.Client) (overHTTP, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return overHTTP{}, err
	}
	state := metadata.State{Level: max(release.Level(status.Level), 1)} // A node of level 1 may name none.
	if err := state.Allow(release.Backups); err != nil {
		return overHTTP{}, refusedError{err}
	}
	return overHTTP{c}, nil
}

func (h overHTTP) Cut(ctx context.Context) (backup.Catalogue, error) {
	return client.Transfer[backup.Catalogue](ctx, h.c, "/v1/backup/cut", struct{}{})
}

func (h overHTTP) Read(ctx context.Context, r backup.Read) (backup.Excerpt, error) {
	return client.Transfer[backup.Excerpt](ctx, h.c, "/v1/backup/read", r)
}

func (h overHTTP) Begin(ctx context.Context, b backup.Begin) (backup.Begun, error) {
	return client.Transfer[backup.Begun](ctx, h.c, "/v1/restore/begin", b)
}

func (h overHTTP) Append(ctx context.Context, a backup.Append) (ids.Offset, error) {
	return client.Transfer[ids.Offset](ctx, h.c, "/v1/restore/append", a)
}

func (h overHTTP) Finish(ctx context.Context, topics []ids.Topic) error {
	_, err := client.Transfer[struct{}](ctx, h.c, "/v1/restore/finish", topics)
	return err
}
