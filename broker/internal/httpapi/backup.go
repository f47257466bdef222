package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/backup"
)

// backupRoutes are the calls of `ebb backup` and `ebb restore`. Even those that only read are POSTs, so that they take an admin.
// They word their own entries for the audit trail, since their documents hold the hashes of passwords.
func (s *server) backupRoutes() map[string]http.HandlerFunc {
	cut := func(r *http.Request) (backup.Catalogue, error) {
		catalogue, err := s.Backups.Cut(r.Context())
		s.record(r, audit.Event{Kind: metadata.EntryRoutine, Action: "take cut for backup"}, err)
		return catalogue, err
	}
	begin := func(r *http.Request, body backup.Begin) (backup.Begun, error) {
		begun, err := s.Backups.Begin(r.Context(), body)
		e := audit.Event{Action: "begin restore", Subject: s.topicNames(begun.Topics), Detail: "from " + body.Origin}
		switch {
		case begun.WithoutUsers:
			e.Detail += ", with its settings and quotas"
		case body.Whole:
			e.Detail += ", with its settings, users, ACLs and quotas"
		}
		s.record(r, e, err)
		return begun, err
	}
	finish := func(r *http.Request, topics []ids.Topic) (struct{}, error) {
		err := s.Backups.Finish(r.Context(), topics)
		s.record(r, audit.Event{Action: "finish restore", Subject: s.topicNames(topics)}, err)
		return struct{}{}, err
	}
	return map[string]http.HandlerFunc{
		"POST /v1/backup/cut":     reply(cut),
		"POST /v1/backup/read":    replyToBody(unrecorded(s.Backups.Read)),
		"POST /v1/restore/begin":  s.oneAtATime(replyToBody(begin)),
		"POST /v1/restore/append": replyToBody(unrecorded(s.Backups.Append)),
		"POST /v1/restore/finish": replyToBody(finish),
	}
}

// oneAtATime is for the call that decodes a catalogue, which takes several times its size in memory. It refuses before it reads.
func (s *server) oneAtATime(next http.HandlerFunc) http.HandlerFunc {
	var busy sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.Metadata.State().Allow(release.Backups); err != nil {
			Fail(w, err)
			return
		}
		if !busy.TryLock() {
			Fail(w, errors.New("another restore is beginning on this node; try again"))
			return
		}
		defer busy.Unlock()
		next(w, r)
	}
}

// unrecorded is for the calls that move records, of which there is one for each MiB.
func unrecorded[Body, Answer any](call func(context.Context, Body) (Answer, error)) func(*http.Request, Body) (Answer, error) {
	return func(r *http.Request, body Body) (Answer, error) { return call(r.Context(), body) }
}

func (s *server) topicNames(topics []ids.Topic) string {
	var names []string
	for _, id := range topics {
		if t := s.Metadata.State().TopicByID(id); t != nil {
			names = append(names, t.Name)
		}
	}
	return strings.Join(names, " ")
}

// replyToBody is reply for a call that gets its body parsed.
func replyToBody[Body, Answer any](call func(*http.Request, Body) (Answer, error)) http.HandlerFunc {
	return reply(func(r *http.Request) (none Answer, _ error) {
		body, err := read[Body](r)
		if err != nil {
			return none, err
		}
		return call(r, body)
	})
}
