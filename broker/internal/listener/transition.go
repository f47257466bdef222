package listener

import (
	"net/http"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/membership"
)

// takesPlaintext reports whether a door that has TLS does without it for now.
func (p *Port) takesPlaintext(door Door) bool { return !door.AlwaysTLS && p.cfg.Peers.Waived().TLS }

// begin begins the visit of a client that may have come without the TLS of its door. It
// reports false if the node has found out since then, during its start, that it must not allow that.
func (p *Port) begin(plaintext bool) (*lockout.Visit, bool) {
	waived := p.cfg.Peers.Waived()
	if plaintext && !waived.TLS {
		return nil, false
	}
	return p.cfg.Lockouts.Begin(plaintext, waived.Proof), true
}

type plaintextKey struct{}

// visits makes each HTTP request a visit.
func (p *Port) visits(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		plaintext, _ := r.Context().Value(plaintextKey{}).(bool)
		visit, allowed := p.begin(plaintext)
		if !allowed {
			w.Header().Set("Connection", "close")
			http.Error(w, "this port speaks TLS only", http.StatusForbidden)
			return
		}
		defer visit.End()
		// A node that has yet to be restarted is no client.
		if r.URL.Path != membership.Path && r.URL.Path != auth.CheckPath {
			visit.NoteTransport(lockout.Sender(r, ""))
		}
		next.ServeHTTP(w, visit.Attach(r))
	})
}
