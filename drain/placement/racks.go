package placement

import "slices"

// RackSizes has the number of nodes in each rack, without those that are leaving. Nodes that name no rack share one.
type RackSizes map[string]int

// Crowded reports whether replicas in these racks could be spread better.
func (sizes RackSizes) Crowded(racks []string) bool {
	has := pairs(racks, func(rack string) string { return rack })
	return has > 0 && has > sizes.fewestPairs(len(racks))
}

// fewestPairs deals replicas out to the racks in rounds. Each shares its rack with those of the rounds before.
func (sizes RackSizes) fewestPairs(replicas int) int {
	count := 0
	for round := 0; replicas > 0; round++ {
		open := 0
		for _, size := range sizes {
			if size > round {
				open++
			}
		}
		dealt := min(replicas, max(open, 1))
		count += dealt * round
		replicas -= dealt
	}
	return count
}

type rack struct {
	index int
	nodes []*node
}

// inRack counts the partition's replicas in a rack.
func (p *part) inRack(r *rack) int {
	count := 0
	for _, n := range p.on {
		if n.rack == r {
			count++
		}
	}
	return count
}

// pairs counts the pairs of replicas that share a rack.
func pairs[Replica, Rack comparable](replicas []Replica, rackOf func(Replica) Rack) int {
	count := 0
	for i, r := range replicas {
		for _, earlier := range replicas[:i] {
			if rackOf(earlier) == rackOf(r) {
				count++
			}
		}
	}
	return count
}

func rackOf(n *node) *rack { return n.rack }

// span counts the racks that the partition is in.
func (p *part) span() int {
	count := 0
	for i, n := range p.on {
		counted := slices.ContainsFunc(p.on[:i], func(earlier *node) bool { return earlier.rack == n.rack })
		if !counted {
			count++
		}
	}
	return count
}

// spreadRacks moves the replicas that share a rack, for as long as their partition could be spread better.
func (l *layout) spreadRacks() {
	var racks []string
	crowded := func(p *part) bool {
		racks = racks[:0]
		for _, n := range p.on {
			racks = append(racks, n.Rack)
		}
		return l.rackSizes.Crowded(racks)
	}
	for _, p := range l.parts {
		for moved := len(l.racks) > 1; moved && !l.spent() && crowded(p); {
			best := l.choose(Racks)
			for i := range p.on {
				if n := p.on[i]; p.inRack(n.rack) > 1 {
					best.consider(l.reseat(p, n))
				}
			}
			moved = best.commit()
		}
	}
}
