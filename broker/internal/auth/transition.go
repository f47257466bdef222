package auth

import (
	"net/http"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/internal/metadata"
)

// CheckPath is that of `ebb security check`, whose own request is never listed as locked out.
const CheckPath = "/v1/security"

// Either serves a request without a login as an open node does, if the node waives logins. All others are guarded.
func (l *Logins) Either(metadata Metadata, open, guarded http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		visit := lockout.Of(r)
		if !visit.Lenient() || touchesUsers(r) || l.offersLogin(r, metadata.State()) {
			guarded.ServeHTTP(w, r)
			return
		}
		if !public(r) && r.URL.Path != CheckPath {
			visit.NoteAnonymous(lockout.Sender(r, ""))
		}
		open.ServeHTTP(w, r)
	})
}

// offersLogin ignores a certificate that stands for no user, since its client may have had it for another purpose.
func (l *Logins) offersLogin(r *http.Request, state *metadata.State) bool {
	_, _, hasPassword := r.BasicAuth()
	if hasPassword || len(chainIn(r)) == 0 {
		return hasPassword
	}
	_, err := l.Certificate(state, chainIn(r))
	return err == nil
}

// excuse lets a user do what it lacks the rights for, if the node waives logins. It could do that without a login.
func excuse(r *http.Request, v verdict) verdict {
	visit := lockout.Of(r)
	if v.status != http.StatusForbidden || !visit.Lenient() || touchesUsers(r) {
		return v
	}
	op := kmsg.ACLOperationDescribe
	if needsAdmin(r) {
		op = kmsg.ACLOperationAll
	}
	visit.NoteDenied(lockout.Sender(r, v.user), op, metadata.Whole())
	return verdict{user: v.user, status: http.StatusOK}
}

// touchesUsers reports whether a request is a backup's or a restore's. Those read and write users and ACLs, which outlast the transition.
func touchesUsers(r *http.Request) bool { return under(r, "/v1/backup/", "/v1/restore/") }

// public reports whether a request is for a health check or a file of the console.
func public(r *http.Request) bool { return reads(r) && !under(r, "/v1", "/metrics", "/debug") }

func needsAdmin(r *http.Request) bool { return !reads(r) || under(r, "/debug") }
