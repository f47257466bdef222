package broker

import (
	"net/http"

	"github.com/ebb/ebb/broker/internal/auth"
)

// guard puts the HTTP API behind logins, or on an open node behind a check of the name that it is called by.
func (n *incarnation) guard(logins *auth.Logins, api http.Handler) http.Handler {
	names := []string{n.cfg.Listen, n.cfg.Advertise}
	for _, l := range n.cfg.Listeners {
		names = append(names, l.Listen, l.Advertise)
	}
	private := n.cfg.exposed().listen == ""
	open := auth.Open(private, names, n.trail, api)
	if logins == nil {
		return open
	}
	return logins.Either(n.member.Quorum, open, logins.Guard(n.member.Quorum, n.trail, api))
}
