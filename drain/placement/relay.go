package placement

import (
	"slices"
)

// relay evens out a count where no single step can: a high node gives to a second, that gives something
// else to a third, and so on down to a low one. Only the two ends change their count. This is the augmenting
// path of a flow, so when there is none the count is as even as the rules allow.
func (l *layout) relay(a aim) {
	for path := l.findPath(a); path != nil; path = l.findPath(a) {
		l.commit(path...)
	}
}

// trail is how far a search for a path has come.
type trail struct {
	*layout
	aim aim
	// links has the way to each node that was reached.
	links map[*node]link
	// unreached has the other nodes, by the index of their rack.
	unreached [][]*node
}

// link is the step by which the search reached a node, and the node that gave. A node at which a path begins has the zero link.
type link struct {
	step  step
	giver *node
}

// findPath returns the steps of such a path, or nil.
func (l *layout) findPath(a aim) []step {
	givers := l.givers(a)
	if len(givers) == 0 {
		return nil
	}
	l.work += 2 * len(l.staying)
	t := trail{layout: l, aim: a, links: map[*node]link{}, unreached: make([][]*node, len(l.racks))}
	for _, n := range l.staying {
		t.unreached[n.rack.index] = append(t.unreached[n.rack.index], n)
	}
	// What a higher giver has reached in vain is of no use to a lower one.
	slices.SortStableFunc(givers, func(m, n *node) int { return a.compare(n, m) })
	for _, first := range givers {
		if path := t.downFrom(first); path != nil {
			return path
		}
	}
	return nil
}

// downFrom searches by breadth, so that the path is a shortest one.
func (t *trail) downFrom(first *node) []step {
	if _, reached := t.links[first]; reached {
		return nil
	}
	t.reach(first, link{})
	for queue := []*node{first}; len(queue) > 0; queue = queue[1:] {
		giver := queue[0]
		for _, p := range t.aim.parts(giver) {
			for _, taker := range t.takers(p, giver) {
				s, _ := p.shift(t.aim.role, giver, taker)
				t.reach(taker, link{step: s, giver: giver})
				queue = append(queue, taker)
				if !t.aim.gives(first, taker) {
					continue
				}
				if path := t.pathTo(taker); path != nil {
					return path
				}
			}
		}
	}
	return nil
}

func (t *trail) reach(n *node, by link) {
	t.work += stepWork
	t.links[n] = by
	t.unreached[n.rack.index] = slices.DeleteFunc(t.unreached[n.rack.index], func(other *node) bool { return other == n })
}

// takers lists the nodes that have not been reached, and that can take the giver's role in a partition.
func (t *trail) takers(p *part, giver *node) (takers []*node) {
	if !t.aim.holds(p, giver) {
		return nil
	}
	t.work += len(p.on)
	if t.aim.role == leadership {
		for _, n := range p.on {
			_, reached := t.links[n]
			if !reached && !n.Leaving && t.mayLead(p, n) {
				takers = append(takers, n)
			}
		}
		return takers
	}
	for i, nodes := range t.unreached {
		if len(nodes) == 0 || p.crowds(giver, t.racks[i]) {
			continue
		}
		t.work += len(nodes)
		for _, n := range nodes {
			if p.objection(n) == noObjection {
				takers = append(takers, n)
			}
		}
	}
	return takers
}

// mayLead reports whether a leadership can pass to a node without harm to a measure before the aim's.
func (t *trail) mayLead(p *part, n *node) bool {
	s, ok := p.shift(leadership, p.leader, n)
	if !ok {
		return false
	}
	after := t.try(s)
	return !t.score.beatsBy(t.aim.measure-1, &after)
}

// pathTo returns the steps that lead to a node, or nil if they get in each other's way.
func (t *trail) pathTo(end *node) []step {
	var steps []step
	for at := t.links[end]; at.giver != nil; at = t.links[at.giver] {
		repeats := slices.ContainsFunc(steps, func(s step) bool { return s.part == at.step.part })
		if repeats {
			return nil
		}
		steps = append(steps, at.step)
	}
	if after := t.try(steps...); !after.beatsBy(t.aim.measure, &t.score) {
		return nil
	}
	return steps
}
