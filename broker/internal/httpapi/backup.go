package httpapi

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/broker/internal/backups"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/backup"
)

// backupRoutes are the calls of `ebb backup` and `ebb restore`. Even those that only read are POSTs, so that they take an admin.
func (s *server) backupRoutes() map[string]http.HandlerFunc {
	c := backups.Cluster{Metadata: s.Metadata, Transport: s.Transport, Controller: s.Controller, Replicas: s.Replicas, Groups: s.Groups}
	cut := func(ctx context.Context, _ struct{}) (backup.Catalogue, error) { return c.Cut(ctx) }
	finish := func(ctx context.Context, topics []ids.Topic) (struct{}, error) {
		return struct{}{}, c.Finish(ctx, topics)
	}
	return map[string]http.HandlerFunc{
		"POST /v1/backup/cut":     replyToBody(cut),
		"POST /v1/backup/read":    replyToBody(c.Read),
		"POST /v1/restore/begin":  replyToBody(c.Begin),
		"POST /v1/restore/append": replyToBody(c.Append),
		"POST /v1/restore/finish": replyToBody(finish),
	}
}

// replyToBody is reply for a call that needs nothing of the request but its body.
func replyToBody[Body, Answer any](call func(context.Context, Body) (Answer, error)) http.HandlerFunc {
	return reply(func(r *http.Request) (none Answer, _ error) {
		body, err := read[Body](r)
		if err != nil {
			return none, err
		}
		return call(r.Context(), body)
	})
}
