package placement

import "cmp"

// cheapest is the best of the nodes that it was shown.
type cheapest struct {
	node *node
	cost score
}

func (c *cheapest) consider(p *part, n *node, cost score) {
	first, better := cost.against(&c.cost)
	if c.node == nil || better || first == measures && p.lot(n) < p.lot(c.node) {
		c.node = n
		c.cost = cost
	}
}

// outranks reports whether a replica would cost more on a node than on the best so far, if that is quick to tell.
// It only saves time: in a large cluster most nodes lose by the first measures that differ.
func (c *cheapest) outranks(p *part, n *node) bool {
	if c.node == nil || c.cost[Overflow] != 0 || c.cost[Room] != 0 || c.cost[Reluctance] != 0 {
		return false
	}
	if n.rack != c.node.rack {
		if worse := cmp.Compare(p.inRack(n.rack), p.inRack(c.node.rack)); worse != 0 {
			return worse > 0
		}
	}
	if p.topic != nil {
		if worse := cmp.Compare(p.topic.replicas[n.index], p.topic.replicas[c.node.index]); worse != 0 {
			return worse > 0
		}
	}
	if worse := cmp.Compare(n.disk.cost(p.weight()), c.cost[Disks]); worse != 0 {
		return worse > 0
	}
	return p.Writes == 0 && n.replicas > c.node.replicas
}

// lot decides between nodes that are equally good. It looks random, so that the same nodes do not keep company in every partition.
func (p *part) lot(n *node) uint64 {
	x := uint64(p.serial)<<24 + uint64(n.index) + 1
	for range 2 {
		x *= 0x9e3779b97f4a7c15 // This is 2^64 divided by the golden ratio, as in Fibonacci hashing.
		x ^= x >> 32
	}
	return x
}
