package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// addListenerProblems names what keeps the clients of a listener from some node.
// That is no ill health, since a listener is added or changed on one node after another.
func addListenerProblems(problems *problem.List, state *metadata.State) {
	serving := slices.DeleteFunc(state.Members(), func(n *metadata.Node) bool { return !n.Up || n.Starting })
	listeners := map[string]metadata.Listener{}
	for _, n := range serving {
		maps.Copy(listeners, n.Listeners)
	}
	for _, name := range slices.Sorted(maps.Keys(listeners)) {
		causes := slices.Concat(addressFaults(name, serving), securityFaults(name, serving))
		if user := listeners[name].User; user != "" && state.User(user) == nil {
			causes = append(causes, problem.Cause{
				What:   fmt.Sprintf("listener %s shuts its clients out, since it takes them for user %q, who does not exist", name, user),
				Remedy: "run `ebb user create`, or correct --listener-user",
			})
		}
		for _, cause := range causes {
			cause.Code = api.ListenerDiffers
			problems.Add(cause, state)
		}
	}
}

func addressFaults(listener string, serving []*metadata.Node) (causes []problem.Cause) {
	at := map[string]metadata.Nodes{}
	for _, n := range serving {
		address := n.AddressOn(listener)
		at[address] = append(at[address], n.ID)
	}
	for _, address := range slices.Sorted(maps.Keys(at)) {
		switch nodes := at[address]; {
		case address == "":
			causes = append(causes, problem.Cause{
				What:   fmt.Sprintf("the clients of listener %s cannot reach %s, where it is missing", listener, problem.Nodes(nodes)),
				Remedy: fmt.Sprintf("start every node with --listener %s=HOST:PORT, or none", listener),
			})
		case len(nodes) > 1:
			causes = append(causes, problem.Cause{
				What:   fmt.Sprintf("%s all advertise %s on listener %s", problem.Nodes(nodes), address, listener),
				Remedy: "give each node an address of its own, with --listener-advertise",
			})
		}
	}
	return causes
}

func securityFaults(listener string, serving []*metadata.Node) []problem.Cause {
	with := map[string]metadata.Nodes{}
	for _, n := range serving {
		if l, has := n.Listeners[listener]; has {
			with[securityOf(l)] = append(with[securityOf(l)], n.ID)
		}
	}
	if len(with) < 2 {
		return nil
	}
	var kinds []string
	for _, security := range slices.Sorted(maps.Keys(with)) {
		kinds = append(kinds, security+" on "+problem.Nodes(with[security]))
	}
	return []problem.Cause{{
		What:   fmt.Sprintf("listener %s has %s", listener, strings.Join(kinds, ", but ")),
		Remedy: "start every node with the same TLS and user for it",
	}}
}

func securityOf(l metadata.Listener) string {
	security := "no TLS"
	if l.TLS {
		security = "TLS"
	}
	if l.User != "" {
		security += fmt.Sprintf(" and user %q", l.User)
	}
	return security
}
