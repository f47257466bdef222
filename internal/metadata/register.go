package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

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
