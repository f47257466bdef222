package controller

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// addListenerProblems names the nodes that the clients of some listener cannot reach.
// That is no ill health, since a listener is added to one node after another.
func addListenerProblems(problems *problem.List, state *metadata.State) {
	serving := slices.DeleteFunc(state.Members(), func(n *metadata.Node) bool { return !n.Up || n.Starting })
	names := map[string]string{}
	for _, n := range serving {
		maps.Copy(names, n.Listeners)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		users := map[string]metadata.Nodes{}
		for _, n := range serving {
			users[n.AddressOn(name)] = append(users[n.AddressOn(name)], n.ID)
		}
		for _, address := range slices.Sorted(maps.Keys(users)) {
			cause := problem.Cause{Code: api.ListenerDiffers}
			switch nodes := users[address]; {
			case address == "":
				cause.What = fmt.Sprintf("the clients of listener %s cannot reach %s, where it is missing", name, problem.Nodes(nodes))
				cause.Remedy = fmt.Sprintf("start every node with --listener %s=HOST:PORT, or none", name)
			case len(nodes) > 1:
				cause.What = fmt.Sprintf("%s all advertise %s on listener %s", problem.Nodes(nodes), address, name)
				cause.Remedy = "give each node an address of its own, with --listener-advertise"
			default:
				continue
			}
			problems.Add(cause, state)
		}
	}
}
