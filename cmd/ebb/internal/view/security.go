package view

import (
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// Security describes a check: its verdict, the nodes, the clients that would be locked out, and the blockers.
func Security(s api.Security) Text {
	transitional := slices.ContainsFunc(s.Nodes, func(n api.NodeSecurity) bool {
		return n.Logins == api.DemandOptional || n.TLS == api.DemandOptional
	})
	var t Text
	switch {
	case !s.Ready:
		t.Addf("NOT ready for the next step.")
	case transitional:
		t.Addf("Ready: no client would be locked out. The cluster is NOT secure until every node is restarted without --transitional.")
	default:
		t.Addf("Ready: every node has taken the same step.")
	}
	if len(s.Nodes) == 0 {
		return append(t, Problems("Blocked", s.Blockers)...)
	}
	if s.Users > 0 {
		t.Addf("%s, with all rights: %s.", units.Count(s.Users, "user"), strings.Join(s.Admins, ", "))
	}
	if transitional {
		youngest := slices.MaxFunc(s.Nodes, func(a, b api.NodeSecurity) int { return a.Started.Compare(b.Started) })
		t.Addf("Node %d knows of no client from before its start at %s.", youngest.Node, youngest.Started.Format(time.RFC3339))
	}
	t.Section(table("NODE\tLOGINS\tTLS\tSECRETS\tAUTHORITIES\tCERTIFICATE\tISSUER\tEXPIRES", s.Nodes, securityRow))
	if len(s.Lockouts) > 0 {
		t.Section(table("HOST\tCLIENT\tPROTOCOL\tUSER\tLACKS\tSEEN", s.Lockouts, lockoutRow))
	}
	t.Section(Problems("Blocked", s.Blockers))
	return t
}

// SecurityFrame is the progress of a wait for the next step.
func SecurityFrame(s api.Security) Frame {
	return Frame{Topic: "Waiting until the next step is safe", Label: "Blocked", Problems: s.Blockers}
}

func securityRow(n api.NodeSecurity) []string {
	var serial, issuer, expires string
	if n.TLS != api.DemandOff && len(n.Certificates) > 0 {
		serial = n.Certificates[0].Serial
		expires = n.Certificates[0].Expires.Format(time.DateOnly)
	}
	if n.Issuer != nil {
		issuer = n.Issuer.Subject
	}
	// Several flags may name the same authority. Those of clients have no part in replacing that of the nodes.
	authorities := map[string]bool{}
	for _, authority := range n.Authorities {
		if authority.Flag != "--client-ca" {
			authorities[authority.Fingerprint] = true
		}
	}
	return []string{number(n.Node), string(n.Logins), string(n.TLS), number(n.Secrets), number(len(authorities)), serial, issuer, expires}
}

func lockoutRow(l api.Lockout) []string {
	lacks := l.Needs
	if l.Reason != api.NoACL {
		lacks = choose(l.Reason == api.NoTLS, "TLS", "a login")
	}
	seen := choose(l.Connected, "now", l.LastSeen.Format(time.RFC3339))
	return []string{l.Host, l.ClientID, choose(l.HTTP, "HTTP", "Kafka"), l.User, lacks, seen}
}
