package placement

// This file holds the hard rules. One that forbids a node goes in part.objection, and then holds for every placement.

// Rule is what keeps a node from getting a replica. If no node passes them all, the refusal names the furthest that any node reached.
type Rule int

// The rules, in the sequence in which they are tried.
const (
	Distinct    Rule = iota // The node has a replica already, or is leaving.
	Unavailable             // It is closed, or the wish avoids it.
	FewerRacks              // The partition would span fewer racks than it must, or crowd one.
	NoRoom                  // The replica does not fit.
	noObjection
)

// objection returns the first rule that a replica on a node would break, but for that of racks.
func (p *part) objection(n *node) Rule {
	stays := p.wasOn(n)
	switch {
	case p.isOn(n), n.Leaving && !stays:
		return Distinct
	case p.Avoid.Has(n.ID):
		return Unavailable
	case stays:
		return noObjection
	case n.Closed, p.Factor < len(p.Replicas): // To lose replicas is no reason to copy any.
		return Unavailable
	case n.overflow(n.booked+p.booking(), n.arrived+p.Bytes) > 0:
		return NoRoom
	}
	return noObjection
}

// mayLeave reports whether a node has a replica that may go.
func (p *part) mayLeave(n *node) bool { return p.isOn(n) && !p.Keep.Has(n.ID) }

// leaderIsFixed reports whether the partition must keep the leader that it had.
func (p *part) leaderIsFixed() bool { return len(p.Replicas) > 0 && p.Keep.Has(p.Replicas[0]) }

// crowds reports whether a replica would have more company in a rack than on the node that it leaves.
func (p *part) crowds(from *node, to *rack) bool {
	return to != from.rack && p.inRack(to) >= p.inRack(from.rack)
}

// mayMove reports whether a replica may go from one node to another.
func (p *part) mayMove(from, to *node) bool {
	return p.mayLeave(from) && !p.crowds(from, to.rack) && p.objection(to) == noObjection
}

// mayPass is mayMove for a step that later ones may make up for. It may overflow a disk.
// It may also crowd a partition as much as that was, since another could make better use of the same room.
func (p *part) mayPass(from, to *node) bool {
	if !p.mayLeave(from) || p.objection(to) < NoRoom {
		return false
	}
	if !p.crowds(from, to.rack) {
		return true
	}
	spanAfter := p.span()
	if p.inRack(from.rack) == 1 {
		spanAfter--
	}
	pairsAfter := pairs(p.on, rackOf) + p.inRack(to.rack) - (p.inRack(from.rack) - 1)
	return spanAfter >= p.Racks && pairsAfter <= pairs(p.home, rackOf)
}
