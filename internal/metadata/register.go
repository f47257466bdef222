package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// Register begins an incarnation of a node, and ends the one before.
type Register struct {
	// Node is 0 to ask for the id that Member has, else the lowest never used.
	Node        ids.Node   `json:"node"`
	Member      ids.Member `json:"member"`
	Disk        ids.Disk   `json:"disk"`
	Address     string     `json:"address"`
	PeerAddress string     `json:"peer_address"`
	Rack        string     `json:"rack,omitempty"`
	// Release is the one field that level 1 does not know, and is sent at that level all the same.
	Release release.Release `json:"release,omitzero"`
	// Starting keeps the node from clients until it says that it is Ready.
	Starting bool `json:"starting,omitempty"`
	// Dead is the live check. Another directory (Member and Disk both differ)
	// may take the id of a node that is up only by naming the incarnation that
	// the proposer has found to be dead. Otherwise the refusal is InUse.
	Dead ids.Incarnation `json:"dead,omitempty"`
	At   time.Time       `json:"at,omitzero"`
}

func (x *tx) register(c Register) *Error {
	id := x.idFor(c)
	old, holder := x.Node(id), x.NodeOf(c.Member)
	switch {
	case id < 1:
		return Errorf(Invalid, "a node id must be 1 or more, not %d", id)
	case !c.Release.Supports(x.Level):
		return Unsupported(x.Level, c.Release)
	case holder != nil && holder.ID != id:
		return Errorf(Invalid, "this data directory belongs to node %d, not %d", holder.ID, id)
	case old == nil:
		i, _ := x.nodeIndex(id)
		old = &Node{ID: id, Disk: c.Disk}
		x.Nodes = slices.Insert(slices.Clone(x.Nodes), i, old)
	case old.Removed:
		return Errorf(Removed, "node %d was removed from the cluster; "+
			"to join afresh, start with an empty data directory and without this --id", id)
	case c.usurps(old):
		return Errorf(InUse, "node %d is running at %s; stop it, or choose another --id", id, old.Address)
	}
	n := x.editNode(id)
	n.Member = c.Member
	n.Disk = c.Disk
	n.Incarnation = ids.Incarnation(x.Index)
	n.Address = c.Address
	n.PeerAddress = c.PeerAddress
	n.Rack = c.Rack
	n.Release = c.Release
	n.Up = true
	n.Starting = c.Starting
	n.Stopping = false
	n.DownSince = time.Time{}
	x.result.Node = id
	x.result.Incarnation = n.Incarnation

	x.reviewCopies(n, old.Disk)
	x.cancelJobs(c.At, func(j *Job) bool {
		outlastsStart := j.Kind == KindDrain && !j.OnStop
		return j.Node == id && !outlastsStart
	})
	return nil
}

func (x *tx) ready(process Process) *Error {
	if !x.IsLatest(process) {
		return superseded(process)
	}
	x.editNode(process.Node).Starting = false
	return nil
}

// usurps reports whether the command would take the id of a node that may be alive.
func (c Register) usurps(old *Node) bool {
	anotherDirectory := old.Member != c.Member && old.Disk != c.Disk
	return old.Up && anotherDirectory && old.Incarnation != c.Dead
}

// reviewCopies decides what the copies of a node that has just started still count for.
func (x *tx) reviewCopies(n *Node, oldDisk ids.Disk) {
	found := func(p *Partition) bool { return p.Lost() && p.LostDisk == n.Disk && p.Replicas.Has(n.ID) }
	concerned := func(p *Partition) bool { return p.Complete().Has(n.ID) || found(p) }
	x.changeAll(concerned, func(p *Partition) {
		if p.Leader == n.ID {
			p.Leader = ids.NoNode // A restarted leader never resumes its epoch.
		}
		switch {
		case found(p):
			p.ELR = Nodes{n.ID}
			p.Restarted = Nodes{n.ID}
		case oldDisk == n.Disk:
			p.Restarted = p.Restarted.With(n.ID)
		default:
			p.forget(n.ID)
			if p.Lost() {
				p.LostDisk = oldDisk
			}
		}
	})
}

// idFor returns the node id that a registration is for.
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
