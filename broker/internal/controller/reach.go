package controller

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// cut is a link that works one way: a node sends heartbeats, but another cannot dial it.
type cut struct {
	from ids.Node
	to   metadata.Process
}

// speaks reports whether a node's heartbeats arrive, whether or not it is fenced.
func (c *Core) speaks(n *metadata.Node) bool { return c.Board.Speaks(c.Now, n) }

// noteCuts keeps track of since when each cut has been reported.
func (c *Core) noteCuts() {
	cuts := map[cut]time.Time{}
	for _, from := range c.State.Members() {
		if !c.speaks(from) {
			continue
		}
		for _, id := range c.Board.Node(from.ID).Unreached {
			to := c.State.Node(id)
			if to == nil || !c.speaks(to) {
				continue
			}
			link := cut{from: from.ID, to: to.Process()}
			cuts[link] = cmp.Or(c.cuts[link], c.Now)
		}
	}
	c.cuts = cuts
}

// cutFrom returns the nodes that have been unable to dial a node for some time.
func (c *Core) cutFrom(n *metadata.Node, atLeast time.Duration) (nodes metadata.Nodes) {
	if len(c.cuts) == 0 {
		return nil
	}
	for _, from := range c.State.Nodes {
		if since, reported := c.cuts[cut{from: from.ID, to: n.Process()}]; reported && c.Now.Sub(since) >= atLeast {
			nodes = append(nodes, from.ID)
		}
	}
	return nodes
}

// unreachable reports whether most of the nodes that dial a node have failed for some time.
func (c *Core) unreachable(n *metadata.Node, atLeast time.Duration) bool {
	failing := len(c.cutFrom(n, atLeast))
	if failing == 0 {
		return false
	}
	succeeding := 0
	for _, from := range c.State.Members() {
		if c.speaks(from) && c.Board.Node(from.ID).Reached.Has(n.ID) {
			succeeding++
		}
	}
	return failing > succeeding
}

// indispensable reports whether fencing a node would take a partition offline.
func (c *Core) indispensable(n *metadata.Node) bool {
	for _, p := range c.State.Partitions() {
		if p.Leader == n.ID && len(c.State.Candidates(p)) == 1 {
			return true
		}
	}
	return false
}

// depose takes from a node that is not fenced the partitions whose replicas
// cannot reach it. Damaged is the command that does so: it says that the copy
// is not to be counted on, and the copy rejoins when it has shown otherwise.
func (c *Core) depose(n *metadata.Node) *metadata.Damaged {
	timeout := c.State.Settings.SessionTimeout
	cutOff := c.cutFrom(n, timeout)
	if len(cutOff) == 0 {
		return nil
	}
	byMost := c.unreachable(n, timeout)
	deposition := &metadata.Damaged{Process: n.Process()}
	for _, p := range c.State.Partitions() {
		if p.Leader != n.ID {
			continue
		}
		// Unless an heir is sure to be complete, the leader's copy must stay eligible.
		heirs := c.State.Candidates(p).Without(n.ID).Without(p.Restarted...).That(func(id ids.Node) bool {
			return c.speaks(c.State.Node(id)) && !c.unreachable(c.State.Node(id), 0)
		})
		byItsReplicas := 2*len(p.Settled().Within(cutOff)) > p.Factor()
		outOfReach := byMost || byItsReplicas
		if len(heirs) > 0 && outOfReach {
			deposition.Copies = append(deposition.Copies, metadata.DamagedCopy{Partition: p.ID, Version: p.Version})
		}
	}
	if len(deposition.Copies) == 0 {
		return nil
	}
	return deposition
}

// cannotDial is the cause when some nodes cannot reach another.
func (c *Core) cannotDial(n *metadata.Node, from metadata.Nodes) problem.Cause {
	cause := problem.Cause{
		Code:   api.Unreachable,
		What:   fmt.Sprintf("node %d runs, but %s cannot reach its peer address %s", n.ID, problem.Nodes(from), n.PeerAddress),
		Remedy: fmt.Sprintf("open the way to %s in the firewall, or correct --peer-advertise on node %d", n.PeerAddress, n.ID),
	}
	if !n.Up {
		cause.What += ", so it is fenced until they can"
	}
	return cause
}
