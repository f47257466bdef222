package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

const configRoute = "PATCH /v1/config"

// actions has the audit trail's words for each route that changes something.
var actions = map[string]string{
	configRoute:                                "change cluster settings",
	"PATCH /v1/quotas":                         "change quota",
	"POST /v1/upgrade/finish":                  "finish upgrade",
	"POST /v1/accept-loss":                     "accept loss",
	"DELETE /v1/nodes/{node}/leftovers":        "discard leftovers",
	"POST /v1/drains":                          "drain",
	"DELETE /v1/drains":                        "cancel drain",
	"PUT /v1/drains/{node}":                    "drain",
	"DELETE /v1/drains/{node}":                 "cancel drain",
	"PUT /v1/rebalance":                        "rebalance",
	"DELETE /v1/rebalance":                     "cancel rebalance",
	"POST /v1/cancellations":                   "cancel job",
	"POST /v1/aborts":                          "abort transaction",
	"PUT /v1/topics/{name}/replication-factor": "change replicas",
	"POST /v1/replication-factor":              "change replicas",
	"PUT /v1/nodes/{node}/maintenance":         "begin maintenance",
	"DELETE /v1/nodes/{node}/maintenance":      "end maintenance",
	"DELETE /v1/nodes/{node}":                  "remove node",
	"POST /v1/removals":                        "remove node",
}

// auditTrail returns the entries of the whole cluster, oldest first.
func (s *server) auditTrail(r *http.Request) ([]api.AuditEntry, error) {
	state, err := s.freshState(r.Context())
	if err != nil {
		return nil, err
	}
	entries := make([]api.AuditEntry, len(state.Audit))
	for i, e := range state.Audit {
		entries[i] = audit.Describe(e)
	}
	slices.SortStableFunc(entries, func(a, b api.AuditEntry) int { return a.Time.Compare(b.Time) })
	return entries, state.Allow(release.Audit)
}

// audited records each call of a route that changes something, before the client has its answer.
func (s *server) audited(pattern string, next http.Handler) http.Handler {
	action, changes := actions[pattern]
	if !changes {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked bytes.Buffer
		r.Body = io.NopCloser(io.TeeReader(r.Body, &asked))
		answer := &heldAnswer{ResponseWriter: w, status: http.StatusOK}
		next.ServeHTTP(answer, r)

		e := audit.Event{Action: action, Subject: subjectOf(r), OfSettings: pattern == configRoute}
		e.Outcome, e.Reason = answer.outcome()
		// A body that is invalid may hold anything, such as a password in the wrong field. Settings are checked only by the quorum.
		checked := answer.status == http.StatusOK || answer.status != http.StatusBadRequest && !e.OfSettings
		e.Detail = detailOf(r, asked.Bytes(), checked)
		if !isDryRun(asked.Bytes()) {
			s.Trail.RecordChanges(r.Context(), audit.SourceOf(r), e)
		}
		w.WriteHeader(answer.status)
		_, _ = answer.body.WriteTo(w) // An error means that the client has gone.
	})
}

// record is for a handler that words its own event.
func (s *server) record(r *http.Request, e audit.Event, err error) {
	_, refused := errors.AsType[*metadata.Error](err)
	switch {
	case err == nil:
		e.Outcome = api.AuditDone
	case refused:
		e.Outcome, e.Reason = api.AuditRefused, err.Error()
	default:
		e.Outcome, e.Reason = api.AuditUnknown, err.Error()
	}
	s.Trail.RecordChanges(r.Context(), audit.SourceOf(r), e)
}

func subjectOf(r *http.Request) string {
	if node := r.PathValue("node"); node != "" {
		return "node " + node
	}
	return r.PathValue("name")
}

// detailOf is the query, and then each field of the body as name=value. Of a request that has not been checked it gives only the names.
func detailOf(r *http.Request, body []byte, checked bool) string {
	var fields map[string]json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(body)).Decode(&fields) // An empty body has none.
	// What an action expects says nothing of the change, except in a cancellation, where it names the jobs.
	if fields["kind"] == nil {
		delete(fields, "expect")
	}
	names := slices.Sorted(maps.Keys(fields))
	if !checked {
		return strings.Join(names, " ")
	}
	parts := []string{r.URL.RawQuery}
	for _, name := range names {
		var compact bytes.Buffer
		_ = json.Compact(&compact, fields[name]) // The decoder has checked it.
		value := compact.String()
		_ = json.Unmarshal(fields[name], &value) // A string loses its quotes, and any other value stays as it is.
		parts = append(parts, name+"="+value)
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}

// isDryRun reads the body just as the handlers do, so that no change can pass for a dry run.
func isDryRun(body []byte) bool {
	var options struct {
		DryRun bool `json:"dry_run"`
	}
	err := json.NewDecoder(bytes.NewReader(body)).Decode(&options)
	return err == nil && options.DryRun
}

// heldAnswer keeps an answer from the client. Only its headers pass through.
type heldAnswer struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) WriteHeader(status int) { a.status = status }

func (a *heldAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }

func (a *heldAnswer) outcome() (outcome api.AuditOutcome, reason string) {
	if a.status == http.StatusOK {
		return api.AuditDone, ""
	}
	reason = cmp.Or(a.reason(), http.StatusText(a.status))
	if a.status == http.StatusServiceUnavailable {
		return api.AuditUnknown, reason
	}
	return api.AuditRefused, reason
}

// reason reads an error, or the first blocker of a job or a list of jobs. It is empty for any other document.
func (a *heldAnswer) reason() string {
	type document struct {
		api.Error
		Blockers []api.Problem `json:"blockers"`
	}
	documents := make([]document, 1)
	if json.Unmarshal(a.body.Bytes(), &documents[0]) != nil {
		_ = json.Unmarshal(a.body.Bytes(), &documents)
	}
	for _, d := range documents {
		if len(d.Blockers) > 0 {
			return d.Blockers[0].Message
		}
		if d.Message != "" {
			return d.Message
		}
	}
	return ""
}

// refuseOtherOrigins keeps a page of another site from using the operator's browser.
func (s *server) refuseOtherOrigins(next http.Handler) http.Handler {
	const why = "a page of another origin may not change anything"
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Trail.Deny(r, why)
		write(w, http.StatusForbidden, api.Error{Message: why, Problems: []api.Problem{}})
	}))
	return protection.Handler(next)
}
