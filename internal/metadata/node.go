package metadata

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// Node is one broker.
type Node struct {
	ID          ids.Node        `json:"id"`
	Member      ids.Member      `json:"member"`
	Disk        ids.Disk        `json:"disk"`
	Incarnation ids.Incarnation `json:"incarnation"`
	Address     string          `json:"address"`
	PeerAddress string          `json:"peer_address"`
	Rack        string          `json:"rack,omitempty"`
	// Listeners has the further ones, by name.
	Listeners map[string]Listener `json:"listeners,omitempty"`
	// Release is what the latest incarnation runs. At level 1 it may be missing; see upgrade/level1.go.
	Release release.Release `json:"release,omitzero"`

	// Up is false while the node is fenced. It is then in no in-sync set.
	Up        bool      `json:"up"`
	DownSince time.Time `json:"down_since,omitzero"`
	// Last is what the node reported before it was fenced.
	Last Figures `json:"last,omitzero"`

	Starting    bool `json:"starting,omitempty"` // it has registered, and does not serve clients yet
	Stopping    bool `json:"stopping,omitempty"` // holds for this incarnation
	Maintenance bool `json:"maintenance,omitempty"`
	Draining    bool `json:"draining,omitempty"`  // its drain is declared, or done
	Repairing   bool `json:"repairing,omitempty"` // its replicas are being rebuilt elsewhere
	Removed     bool `json:"removed,omitempty"`
}

// Figures describe a node's disk.
type Figures struct {
	Bytes    int64 `json:"bytes"` // of record batches
	Free     int64 `json:"free"`
	Capacity int64 `json:"capacity"`
}

// Staying reports whether the node is meant to remain, though it may be down.
func (n *Node) Staying() bool { return !n.Draining && !n.Removed }

// Leaving reports whether the node's replicas are to go elsewhere.
func (n *Node) Leaving() bool { return !n.Staying() || n.Repairing }

// Serving reports whether the node may join an in-sync set.
func (n *Node) Serving() bool { return n.Up && !n.Stopping }

// Advertised reports whether clients are told of a node. They must know of any that leads, and wait there if it is starting.
func (s *State) Advertised(n *Node) bool {
	if !n.Up || !n.Starting {
		return n.Up
	}
	for _, p := range s.Partitions() {
		if p.Leader == n.ID {
			return true
		}
	}
	return false
}

// Process names one incarnation of a node: its life from one start to the next.
type Process struct {
	Node        ids.Node        `json:"node"`
	Incarnation ids.Incarnation `json:"incarnation"`
}

// Process is the node's latest incarnation.
func (n *Node) Process() Process { return Process{n.ID, n.Incarnation} }

// IsLatest reports whether the node is in the cluster, and no later process of it has registered.
func (s *State) IsLatest(p Process) bool {
	n := s.Node(p.Node)
	return n != nil && !n.Removed && n.Incarnation == p.Incarnation
}

func superseded(p Process) *Error { return Errorf(Stale, "this run of node %d is over", p.Node) }

// Member returns the node with this id, unless there is none or it was removed.
func (s *State) Member(id ids.Node) (*Node, *Error) {
	if n := s.Node(id); n != nil && !n.Removed {
		return n, nil
	}
	return nil, Errorf(NotFound, "there is no node %d; `ebb node list` shows the nodes", id)
}

// Node returns the node with this id, or nil. It may be a removed one.
func (s *State) Node(id ids.Node) *Node {
	if i, ok := s.nodeIndex(id); ok {
		return s.Nodes[i]
	}
	return nil
}

func (s *State) nodeIndex(id ids.Node) (int, bool) {
	return slices.BinarySearchFunc(s.Nodes, id, func(n *Node, id ids.Node) int { return cmp.Compare(n.ID, id) })
}

// NodeOf returns the node that is this member of the quorum now, or nil.
func (s *State) NodeOf(member ids.Member) *Node {
	for _, n := range s.Nodes {
		if n.Member == member {
			return n
		}
	}
	return nil
}

// Members lists the nodes that have not been removed.
func (s *State) Members() []*Node { return s.nodesThat(func(n *Node) bool { return !n.Removed }) }

// Staying lists the nodes that are neither drained nor being drained, down ones included.
func (s *State) Staying() []*Node { return s.nodesThat((*Node).Staying) }

func (s *State) nodesThat(are func(*Node) bool) []*Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n *Node) bool { return !are(n) })
}

// Holds reports whether a node has a replica of any partition that is not lost.
func (s *State) Holds(n ids.Node) bool {
	for _, p := range s.Partitions() {
		if p.Replicas.Has(n) && !p.Lost() {
			return true
		}
	}
	return false
}
