package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// Nodes is a short list of node ids. Its methods never write to it.
type Nodes []ids.Node

// Has reports whether n is in the list.
func (ns Nodes) Has(n ids.Node) bool { return slices.Contains(ns, n) }

// HasAll reports whether all of more are in the list.
func (ns Nodes) HasAll(more Nodes) bool {
	return !slices.ContainsFunc(more, func(n ids.Node) bool { return !ns.Has(n) })
}

// With appends those of more that are not yet in the list.
func (ns Nodes) With(more ...ids.Node) Nodes {
	ns = slices.Clip(ns)
	for _, n := range more {
		if !ns.Has(n) {
			ns = append(ns, n)
		}
	}
	return ns
}

// Without leaves some out.
func (ns Nodes) Without(some ...ids.Node) Nodes {
	return ns.That(func(n ids.Node) bool { return !slices.Contains(some, n) })
}

// Within keeps those that are also in others.
func (ns Nodes) Within(others Nodes) Nodes { return ns.That(others.Has) }

// That keeps those that pass a test.
func (ns Nodes) That(are func(ids.Node) bool) Nodes {
	var kept Nodes
	for _, n := range ns {
		if are(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

// Int32s is the list as Kafka's protocol and the HTTP API have it, never nil.
func (ns Nodes) Int32s() []int32 {
	out := make([]int32, len(ns))
	for i, n := range ns {
		out[i] = int32(n)
	}
	return out
}

// NodesOf is the inverse of Int32s.
func NodesOf(list []int32) Nodes {
	out := make(Nodes, len(list))
	for i, n := range list {
		out[i] = ids.Node(n)
	}
	return out
}
