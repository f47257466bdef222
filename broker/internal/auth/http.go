package auth

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	whoAmI = "/v1/whoami"
	// syncFor is how long a refusal waits to see a user or an ACL that another node has just made.
	syncFor = 500 * time.Millisecond
)

// Metadata is this node's member of the metadata quorum.
type Metadata interface {
	State() *metadata.State
	Sync(context.Context) error
}

// Guard lets those who may describe the cluster read, and admins do anything.
// The health checks and the console's files, which hold no data, need no login.
func (l *Logins) Guard(metadata Metadata, trail *audit.Trail, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if public(r) {
			next.ServeHTTP(w, r)
			return
		}
		if _, _, given := r.BasicAuth(); !given && len(chainIn(r)) == 0 {
			refuse(w, r, trail, http.StatusUnauthorized, "this cluster needs a login")
			return
		}
		state := metadata.State()
		v := l.judge(r, state)
		if v.status != http.StatusOK {
			ctx, cancel := context.WithTimeout(r.Context(), syncFor)
			defer cancel()
			err := metadata.Sync(ctx)
			// The same wrong password must not count as two failures.
			sameLogin := v.status == http.StatusUnauthorized && v.user != "" && metadata.State().User(v.user) == state.User(v.user)
			if err == nil && metadata.State() != state && !sameLogin {
				v = l.judge(r, metadata.State())
			}
		}
		v = excuse(r, v)
		switch {
		case r.Context().Err() != nil: // The client has not waited for the verdict.
			w.WriteHeader(http.StatusServiceUnavailable)
		case v.status != http.StatusOK:
			refuse(w, audit.AsUser(r, Loggable(metadata.State(), v.user)), trail, v.status, v.why)
		case r.URL.Path == whoAmI:
			write(w, http.StatusOK, api.Identity{Secured: true, User: v.user, Admin: v.admin})
		default:
			next.ServeHTTP(w, audit.AsUser(r, v.user))
		}
	})
}

// Loggable hides a name that is no user's, which may be a password in the wrong field.
func Loggable(state *metadata.State, name string) string {
	if name != "" && state.User(name) == nil {
		return "(unknown)"
	}
	return name
}

type verdict struct {
	// user is the name that the client has given, also if its password was wrong.
	user   string
	status int
	why    string
	admin  bool
}

// judge goes by the password, and without one by the certificate.
func (l *Logins) judge(r *http.Request, state *metadata.State) verdict {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the server has written it
	var err error
	name, password, given := r.BasicAuth()
	if given {
		_, err = l.Password(r.Context(), state, from.Addr(), name, password)
	} else {
		var user *metadata.User
		user, err = l.Certificate(state, chainIn(r))
		if user != nil {
			name = user.Name
		}
	}
	if err != nil {
		return verdict{user: name, status: http.StatusUnauthorized, why: err.Error()}
	}
	v := judgeRights(r, name, state.Rights(name, from.Addr()))
	v.user = name
	return v
}

func judgeRights(r *http.Request, name string, rights metadata.Rights) verdict {
	switch {
	case rights.Admin, r.URL.Path == whoAmI:
		return verdict{status: http.StatusOK, admin: rights.Admin}
	case needsAdmin(r):
		return verdict{status: http.StatusForbidden, why: fmt.Sprintf("only an admin may do that, and user %q is not one", name)}
	case !rights.Allow(kmsg.ACLOperationDescribe, metadata.Whole()):
		return verdict{status: http.StatusForbidden, why: fmt.Sprintf("user %q may not describe the cluster", name)}
	}
	return verdict{status: http.StatusOK}
}

func reads(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// under reports whether the path starts with one of the roots, as it was sent or once it is cleaned.
func under(r *http.Request, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool {
		return strings.HasPrefix(r.URL.Path, root) || strings.HasPrefix(path.Clean(r.URL.Path), root)
	})
}

// Open guards a node that has no logins against a site that points its own
// name at the node, which makes the browser take the two for one origin. A
// node that is private to its machine knows all its names. Any other may have
// more, and so refuses an unknown one only for what a page sends to change something.
func Open(private bool, names []string, trail *audit.Trail, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		needsKnownName := private || r.Header.Get("Origin") != ""
		switch {
		case needsKnownName && !ours(r.Host, names):
			const why = "a node without logins does not answer to the name %.100q; " +
				"use its IP address, localhost, or the name in its --advertise"
			refuse(w, r, trail, http.StatusForbidden, fmt.Sprintf(why, r.Host))
		case r.URL.Path == whoAmI:
			write(w, http.StatusOK, api.Identity{Admin: true})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ours reports whether a request's Host is one that no other site can have pointed at the node.
func ours(address string, names []string) bool {
	host := hostOf(address)
	_, notAnAddress := netip.ParseAddr(host)
	local := host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost")
	advertised := slices.ContainsFunc(names, func(name string) bool { return hostOf(name) == host })
	return notAnAddress == nil || local || advertised
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.Trim(address, "[]."))
}

func refuse(w http.ResponseWriter, r *http.Request, trail *audit.Trail, status int, why string) {
	trail.Deny(r, why)
	// A script that sets this header has a form of its own, and wants no prompt from the browser.
	if status == http.StatusUnauthorized && r.Header.Get("X-Requested-With") == "" {
		w.Header().Set("WWW-Authenticate", `Basic realm="ebb", charset="UTF-8"`)
	}
	write(w, status, api.Error{Message: why, Problems: []api.Problem{}})
}

func write[T api.Error | api.Identity](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has gone needs no answer
}
