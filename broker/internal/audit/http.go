package audit

import (
	"context"
	"net"
	"net/http"
)

type userKey struct{}

// AsUser returns the request with the name under which its client has logged in.
func AsUser(r *http.Request, user string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), userKey{}, user))
}

// SourceOf says who has sent an HTTP request.
func SourceOf(r *http.Request) Source {
	user, _ := r.Context().Value(userKey{}).(string)
	from, _, _ := net.SplitHostPort(r.RemoteAddr) // The server has written it.
	return Source{User: user, From: from, Client: r.UserAgent()}
}

// Deny records an HTTP request whose client has no login, or lacks the right.
func (t *Trail) Deny(r *http.Request, why string) {
	t.Record(SourceOf(r), Denial("HTTP request", r.Method+" "+r.URL.Path, why))
}
