package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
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

	// Up is false while the node is fenced. It is then in no in-sync set.
	Up        bool      `json:"up"`
	DownSince time.Time `json:"down_since,omitzero"`
	// Last is what the node reported before it was fenced.
	Last Figures `json:"last,omitzero"`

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

// Process names one run of a node.
type Process struct {
	Node        ids.Node        `json:"node"`
	Incarnation ids.Incarnation `json:"incarnation"`
}

// Process is the node's latest run.
func (n *Node) Process() Process { return Process{n.ID, n.Incarnation} }

// IsLatest reports whether no later run of the node has registered.
func (s *State) IsLatest(r Process) bool {
	n := s.Node(r.Node)
	return n != nil && !n.Removed && n.Incarnation == r.Incarnation
}

func superseded(r Process) *Error { return Errorf(Stale, "this run of node %d is over", r.Node) }

// Register begins a run of a node, and ends the one before.
type Register struct {
	// Node is 0 to ask for the id that Member has, else the lowest never used.
	Node        ids.Node   `json:"node"`
	Member      ids.Member `json:"member"`
	Disk        ids.Disk   `json:"disk"`
	Address     string     `json:"address"`
	PeerAddress string     `json:"peer_address"`
	Rack        string     `json:"rack,omitempty"`
	// Dead is the live check. Another directory (Member and Disk both differ)
	// may take the id of a node that is up only by naming the incarnation that
	// the proposer has found to be dead. Otherwise the refusal is InUse.
	Dead ids.Incarnation `json:"dead,omitempty"`
	At   time.Time       `json:"at,omitzero"`
}

func (x *tx) register(c Register) *Error {
	id := x.idFor(c)
	old := x.Node(id)
	switch holder := x.NodeOf(c.Member); {
	case id < 1:
		return Errorf(Invalid, "a node id must be 1 or more, not %d", id)
	case holder != nil && holder.ID != id:
		return Errorf(Invalid, "this data directory belongs to node %d, not %d", holder.ID, id)
	case old == nil:
		i, _ := x.nodeIndex(id)
		old = &Node{ID: id, Disk: c.Disk}
		x.Nodes = slices.Insert(slices.Clone(x.Nodes), i, old)
	case old.Removed:
		return Errorf(Removed, "node %d was removed from the cluster; to join afresh, start with an empty data directory and without this --id", id)
	case old.Up && old.Member != c.Member && old.Disk != c.Disk && old.Incarnation != c.Dead:
		return Errorf(InUse, "node %d is running at %s; stop it, or choose another --id", id, old.Address)
	}
	n := x.editNode(id)
	n.Member, n.Disk, n.Incarnation = c.Member, c.Disk, ids.Incarnation(x.Index)
	n.Address, n.PeerAddress, n.Rack = c.Address, c.PeerAddress, c.Rack
	n.Up, n.Stopping, n.DownSince = true, false, time.Time{}
	x.result.Node, x.result.Incarnation = id, n.Incarnation

	found := func(p *Partition) bool { return p.Lost() && p.LostDisk == c.Disk && p.Replicas.Has(id) }
	x.changeAll(func(p *Partition) bool { return p.Complete().Has(id) || found(p) }, func(p *Partition) {
		if p.Leader == id {
			p.Leader = ids.NoNode // a restarted leader never resumes its epoch
		}
		switch {
		case found(p):
			p.ELR, p.Restarted = Nodes{id}, Nodes{id}
		case old.Disk == c.Disk:
			p.Restarted = p.Restarted.With(id)
		default:
			if p.forget(id); p.Lost() {
				p.LostDisk = old.Disk
			}
		}
	})
	x.cancelJobs(c.At, func(j *Job) bool { return j.Node == id && (j.Kind != KindDrain || j.OnStop) })
	return nil
}

func (x *tx) idFor(c Register) ids.Node {
	if c.Node != 0 {
		return c.Node
	}
	if n := x.NodeOf(c.Member); n != nil {
		return n.ID
	}
	id := ids.Node(1)
	for x.Node(id) != nil {
		id++
	}
	return id
}

// Fence takes nodes out of every in-sync set, in one step.
type Fence struct {
	Nodes []Fenced  `json:"nodes"`
	At    time.Time `json:"at"`
}

// Fenced is a run that has gone silent, or that takes its leave.
type Fenced struct {
	Process
	Last Figures `json:"last"`
}

func (x *tx) fence(c Fence) {
	var gone Nodes
	for _, f := range c.Nodes {
		if !x.IsLatest(f.Process) || !x.Node(f.Node).Up {
			continue
		}
		n := x.editNode(f.Node)
		n.Up, n.DownSince = false, c.At
		if f.Last != (Figures{}) {
			n.Last = f.Last
		}
		gone = append(gone, f.Node)
	}
	x.changeAll(func(p *Partition) bool { return slices.ContainsFunc(gone, p.ISR.Has) }, func(p *Partition) {
		p.setISR(p.ISR.Without(gone...))
	})
	x.cancelJobs(c.At, func(j *Job) bool { return j.Kind == KindRescue && gone.Has(j.Node) })
}

func (x *tx) unfence(r Process) *Error {
	if !x.IsLatest(r) {
		return superseded(r)
	}
	n := x.editNode(r.Node)
	since := n.DownSince
	n.Up, n.DownSince = true, time.Time{}
	x.changeAll(func(p *Partition) bool { return p.Leader == ids.NoNode && p.ELR.Has(r.Node) }, func(*Partition) {})
	x.cancelJobs(since, func(j *Job) bool { return j.Kind == KindRepair && j.Node == r.Node })
	return nil
}

func (x *tx) stop(r Process) *Error {
	if !x.IsLatest(r) {
		return superseded(r)
	}
	x.editNode(r.Node).Stopping = true
	return nil
}

// Member returns the node with this id, unless there is none or it was removed.
func (s *State) Member(id ids.Node) (*Node, *Error) {
	if n := s.Node(id); n != nil && !n.Removed {
		return n, nil
	}
	return nil, Errorf(NotFound, "there is no node %d; `ebb node list` shows the nodes", id)
}

// Maintenance keeps leaderships off a node, or lets them return.
type Maintenance struct {
	Node ids.Node `json:"node"`
	On   bool     `json:"on"`
}

func (x *tx) maintenance(c Maintenance) *Error {
	if _, err := x.Member(c.Node); err != nil {
		return err
	}
	if needs := x.Needing(c.Node); c.On && len(needs) > 0 {
		err := Errorf(Conflict, "stopping node %d would block writes to %d partitions", c.Node, len(needs))
		err.Partitions = needs
		return err
	}
	x.editNode(c.Node).Maintenance = c.On
	return nil
}

// Needing names the partitions that would have too few current copies for a
// write without this node. Other nodes in maintenance may stop at any moment,
// and so do not count.
func (s *State) Needing(id ids.Node) []string {
	var names []string
	for t, p := range s.Partitions() {
		if !p.ISR.Has(id) {
			continue
		}
		others := p.ISR.That(func(n ids.Node) bool { return n != id && s.Node(n).Serving() && !s.Node(n).Maintenance })
		if len(others) < t.MinISR(p) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}
