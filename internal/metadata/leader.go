package metadata

import (
	"github.com/ebb/ebb/internal/ids"
)

// reluctance ranks the replicas that could lead. The least reluctant one does.
type reluctance int

// reluctance says how much the node would rather not lead a partition.
func (n *Node) reluctance(p *Partition) reluctance {
	switch {
	case n.Stopping:
		return stopping
	case p.Filled() && !p.Move.To.Has(n.ID):
		return replaced
	case n.Maintenance:
		return inMaintenance
	case n.Leaving():
		return leaving
	}
	return fit
}

const (
	fit reluctance = iota
	leaving
	inMaintenance
	replaced // Its move only waits for it to stop leading.
	stopping
)

// Best returns the one of some replicas that should lead, or NoNode if there are none.
func (s *State) Best(p *Partition, among Nodes) ids.Node {
	preferred := p.Replicas
	if p.Filled() {
		preferred = p.Move.To.With(p.Replicas...)
	}
	best := ids.NoNode
	for _, n := range preferred {
		if !among.Has(n) {
			continue
		}
		if best == ids.NoNode || s.Node(n).reluctance(p) < s.Node(best).reluctance(p) {
			best = n
		}
	}
	return best
}

// electable picks a leader where the state alone can. If every candidate has restarted it picks none. That is left to the
// controller, which can ask for the longest log.
func (s *State) electable(p *Partition) ids.Node {
	up := s.Candidates(p)
	if len(p.Complete()) == 1 {
		return s.Best(p, up)
	}
	sure := up.Without(p.Restarted...)
	if current := sure.Within(p.ISR); len(current) > 0 {
		sure = current
	}
	return s.Best(p, sure)
}

// Candidates are the complete replicas that are up.
func (s *State) Candidates(p *Partition) Nodes {
	return p.Complete().That(func(n ids.Node) bool { return s.Node(n).Up })
}

// Successor returns the replica that the leader should hand over to, or
// NoNode. It is urgent unless it only restores the preferred leader.
func (s *State) Successor(p *Partition) (n ids.Node, urgent bool) {
	if p.Leader == ids.NoNode {
		return ids.NoNode, false
	}
	own := s.Node(p.Leader).reluctance(p)
	asItShouldBe := own == fit && p.Move == nil && p.Replicas[0] == p.Leader
	if asItShouldBe {
		return ids.NoNode, false
	}
	best := s.Best(p, p.ISR.Without(p.Restarted...))
	theirs := s.Node(best).reluctance(p)
	switch {
	case best == p.Leader:
		return ids.NoNode, false
	case own == leaving:
		// A drain moves each leader only once, when the new copy is current.
		return ids.NoNode, false
	case theirs < own:
		return best, true
	case own == fit:
		return best, p.Prefer || p.Move != nil
	}
	return ids.NoNode, false
}

// Election is the controller's choice for a partition without a leader.
type Election struct {
	Partition ids.Partition `json:"partition"`
	Version   uint64        `json:"version"`
	Leader    ids.Node      `json:"leader"`
}

func (x *tx) elect(c Election) {
	_, old := x.Partition(c.Partition)
	stillLeaderless := old != nil && old.Version == c.Version && old.Leader == ids.NoNode
	if !stillLeaderless || !x.Candidates(old).Has(c.Leader) {
		return
	}
	x.change(c.Partition, func(p *Partition) {
		p.setISR(p.ISR.With(c.Leader))
		p.Leader = c.Leader
	})
}

// Prefer has the partitions' leaders hand over to the preferred ones at once.
// It does nothing where Successor names nobody.
type Prefer struct {
	Partitions []ids.Partition `json:"partitions"`
}

func (x *tx) prefer(c Prefer) {
	for _, id := range c.Partitions {
		if _, p := x.Partition(id); p != nil {
			if next, _ := x.Successor(p); next != ids.NoNode {
				x.change(id, func(p *Partition) { p.Prefer = true })
			}
		}
	}
}
