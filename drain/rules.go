package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// This file holds the rules by which a replica that moves finds its place. A rule that forbids a node goes in
// vacancy.objection, with its words in refusals.add. It then holds for every job that chooses receivers, a rebalance too.
// A rule that only prefers one node to another goes in vacancy.preference. The replicas of a new partition are
// placed elsewhere, by package metadata, which has no heartbeats to go by.

// wish is what a job asks of a receiver.
type wish struct {
	metadata.Options
	// minRacks is how many racks the partition must span with the receiver.
	minRacks int
	// backlog is what the job had before it, once it has started. A large job must not eat up a node's headroom in small bites.
	backlog int64
}

// vacancy is a place among a partition's replicas that a job has to fill.
type vacancy struct {
	wish
	// size is how many bytes the receiver has to take.
	size int64
	// racks are those of the replicas that stay.
	racks []string
}

// newVacancy describes the place beside the replicas that stay.
func (pl *placer) newVacancy(p *metadata.Partition, stay metadata.Nodes, w wish) vacancy {
	vac := vacancy{wish: w, size: pl.Board.Size(p).Bytes}
	for _, n := range stay {
		if rack := pl.byNode[n].Rack; !slices.Contains(vac.racks, rack) {
			vac.racks = append(vac.racks, rack)
		}
	}
	return vac
}

// racksWith returns how many racks the partition spans if a node fills the vacancy.
func (vac *vacancy) racksWith(l *load) int {
	if slices.Contains(vac.racks, l.Rack) {
		return len(vac.racks)
	}
	return len(vac.racks) + 1
}

// objection is a rule that keeps a node from receiving a copy. The rules are tried in this sequence.
// If no node passes them all, the operator is told of the furthest rule that any node reached.
type objection int

const (
	noObjection objection = iota
	unavailable           // The node is down, stopping, leaving or excluded.
	fewerRacks            // The partition would span fewer racks than it must.
	lacksSpace            // The copy would take the node's headroom.
)

// objection returns the first rule that a node would break by filling the vacancy.
func (vac *vacancy) objection(l *load) objection {
	switch {
	case !l.available(vac.Options):
		return unavailable
	case vac.racksWith(l) < vac.minRacks:
		return fewerRacks
	case !l.fits(vac.size) && !l.hardlyNotices(vac.backlog+vac.size):
		return lacksSpace
	}
	return noObjection
}

func (l *load) available(o metadata.Options) bool {
	return l.Serving() && !l.Leaving() && !o.Exclude.Has(l.ID)
}

// preference compares two nodes to which there is no objection. It is negative if a is the better receiver.
func (vac *vacancy) preference(a, b *load) int {
	moreRacks := vac.racksWith(b) - vac.racksWith(a)
	keepsHeadroom := trueFirst(a.fits(vac.size), b.fits(vac.size))
	answers := trueFirst(a.alive, b.alive)
	inService := trueFirst(!a.Maintenance, !b.Maintenance)
	lighter := cmp.Compare(a.weight, b.weight)
	return cmp.Or(moreRacks, keepsHeadroom, answers, inService, lighter)
}

// trueFirst compares two conditions, so that one that holds sorts before one that does not.
func trueFirst(a, b bool) int { return metadata.FalseFirst(b) - metadata.FalseFirst(a) }

// receiver chooses a node to join the replicas that stay.
func (pl *placer) receiver(p *metadata.Partition, stay metadata.Nodes, w wish) (ids.Node, *refusal) {
	vac := pl.newVacancy(p, stay, w)
	var best *load
	var no refusal
	for _, l := range pl.loads {
		if stay.Has(l.ID) || l.Leaving() {
			continue
		}
		if why := vac.objection(l); why != noObjection {
			no.note(why, l)
		} else if best == nil || vac.preference(l, best) < 0 {
			best = l
		}
	}
	if best == nil {
		return ids.NoNode, &no
	}
	return best.ID, nil
}

// leastLeading puts the node first that is to lead the fewest partitions.
func (pl *placer) leastLeading(nodes metadata.Nodes) metadata.Nodes {
	first := slices.MinFunc(nodes, func(m, n ids.Node) int {
		a, b := pl.byNode[m], pl.byNode[n]
		stays := trueFirst(!a.Leaving(), !b.Leaving())
		leadsFewer := a.leaders - b.leaders
		return cmp.Or(stays, leadsFewer)
	})
	return metadata.Nodes{first}.With(nodes...)
}

// spare returns the replica that a partition can best do without.
func (pl *placer) spare(p *metadata.Partition, nodes metadata.Nodes) ids.Node {
	complete := p.Complete()
	return slices.MinFunc(nodes, func(m, n ids.Node) int {
		a, b := pl.byNode[m], pl.byNode[n]
		incomplete := trueFirst(!complete.Has(m), !complete.Has(n))
		leaving := trueFirst(a.Leaving(), b.Leaving())
		leavesMoreRacks := pl.racks(nodes.Without(n)) - pl.racks(nodes.Without(m))
		follows := trueFirst(m != p.Leader, n != p.Leader)
		heavier := cmp.Compare(b.weight, a.weight)
		return cmp.Or(incomplete, leaving, leavesMoreRacks, follows, heavier)
	})
}
