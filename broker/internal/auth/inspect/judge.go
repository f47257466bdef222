package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// answer is a node's report, or why there is none.
type answer struct {
	report
	node ids.Node
	err  error
}

// judge draws the conclusions from the answers that a node has got.
func judge(state *metadata.State, asker ids.Node, answers []*answer) api.Security {
	out := api.Security{Nodes: []api.NodeSecurity{}, Users: len(state.Users), Admins: []string{}}
	var blockers problem.List
	var heard []*answer
	for _, a := range answers {
		for _, cause := range a.faults(asker) {
			blockers.Add(cause, state)
		}
		if a.err == nil {
			heard = append(heard, a)
			out.Nodes = append(out.Nodes, a.Security)
		}
	}
	for _, acl := range state.ACLs {
		if acl == metadata.AdminACL(acl.User) && state.User(acl.User) != nil {
			out.Admins = append(out.Admins, acl.User)
		}
	}
	out.Lockouts = lockouts(state, heard)
	for _, cause := range slices.Concat(differences(heard), closingFaults(out)) {
		blockers.Add(cause, state)
	}
	out.Blockers = blockers.Problems()
	out.Ready = len(out.Blockers) == 0
	return out
}

// faults lists what one node has against the next step.
func (a *answer) faults(asker ids.Node) []problem.Cause {
	if a.err != nil {
		cause := problem.Cause{Code: api.NodeDown, Remedy: "start it, or see its log"}
		cause.Say("node %d does not answer (%s)", a.node, problem.Figure(a.err.Error()))
		if peer.NotServed(a.err) {
			cause.Say("node %d is starting, or runs an older ebb", a.node)
			cause.Remedy = "wait, or upgrade it"
		}
		return []problem.Cause{cause}
	}
	var causes []problem.Cause
	for _, flag := range a.Unused {
		cause := problem.Cause{
			Code:   api.SecurityDiffers,
			What:   fmt.Sprintf("node %d has not taken up a change to %s", a.node, flag),
			Remedy: "wait a second",
		}
		if why, refused := a.Refusals[flag]; refused {
			cause.What = fmt.Sprintf("node %d has refused a change to %s: %s", a.node, flag, why)
			cause.Remedy = "mend the file, or put the old one back"
		}
		causes = append(causes, cause)
	}
	if !a.SameSecrets {
		causes = append(causes, problem.Cause{
			Code:   api.SecurityDiffers,
			What:   fmt.Sprintf("nodes %d and %d do not have the same cluster secrets", asker, a.node),
			Remedy: "give every node the same --cluster-secret-file",
		})
	}
	if !a.Complete {
		causes = append(causes, problem.Cause{
			Code:   api.LockedOut,
			What:   fmt.Sprintf("node %d has seen more clients that would be locked out than it can list", a.node),
			Remedy: "mend those that are listed, and check again with a shorter --since",
		})
	}
	return causes
}

// differences names the steps that only some nodes have taken.
func differences(heard []*answer) []problem.Cause {
	var causes []problem.Cause
	for _, aspect := range []struct {
		name, remedy string
		of           func(api.NodeSecurity) string
	}{
		{"logins or TLS", "restart every node with the same flags", demandsOf},
		{"authorities", "give every node the same files of authorities", authoritiesOf},
		{"the authority of their certificates", "give every node a certificate of the new authority, before the old one is withdrawn", issuerOf},
	} {
		var kinds []string
		nodes := map[string]metadata.Nodes{}
		for _, a := range heard {
			kind := aspect.of(a.Security)
			if nodes[kind] == nil {
				kinds = append(kinds, kind)
			}
			nodes[kind] = append(nodes[kind], a.node)
		}
		var camps []string
		for _, kind := range kinds {
			camps = append(camps, problem.Nodes(nodes[kind]))
		}
		if len(camps) > 1 {
			what := fmt.Sprintf("the nodes differ in %s: %s", aspect.name, strings.Join(camps, " against "))
			causes = append(causes, problem.Cause{Code: api.SecurityDiffers, What: what, Remedy: aspect.remedy})
		}
	}
	return causes
}

func demandsOf(n api.NodeSecurity) string { return fmt.Sprint(n.Logins, " ", n.TLS) }

func authoritiesOf(n api.NodeSecurity) string {
	var all []string
	for _, authority := range n.Authorities {
		all = append(all, authority.Flag+authority.Fingerprint)
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}

func issuerOf(n api.NodeSecurity) string {
	if n.Issuer == nil {
		return ""
	}
	return n.Issuer.Fingerprint
}

// closingFaults lists what speaks against closing the cluster.
func closingFaults(s api.Security) []problem.Cause {
	var causes []problem.Cause
	guarded := slices.ContainsFunc(s.Nodes, func(n api.NodeSecurity) bool { return n.Logins != api.DemandOff || n.TLS != api.DemandOff })
	if !guarded && len(s.Nodes) > 0 {
		causes = append(causes, problem.Cause{
			Code:   api.SecurityDiffers,
			What:   "no node has logins or TLS, so none notes which clients lack them",
			Remedy: "restart one node after another with a secret, a certificate and --transitional logins,tls",
		})
	}
	hasLogins := slices.ContainsFunc(s.Nodes, func(n api.NodeSecurity) bool { return n.Logins != api.DemandOff })
	if hasLogins && len(s.Admins) == 0 {
		causes = append(causes, problem.Cause{
			Code:   api.LockedOut,
			What:   "the cluster has no admin",
			Remedy: "restart a node with --admin-password-file",
		})
	}
	if len(s.Lockouts) > 0 {
		cause := problem.Cause{Code: api.LockedOut, Remedy: "give each what it lacks; a shorter --since leaves out those that have left"}
		cause.Say("%s would be locked out", problem.Figure(units.Count(countClients(s.Lockouts), "client")))
		causes = append(causes, cause)
	}
	return causes
}
