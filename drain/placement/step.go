package placement

// stepWork is about how many places can be weighed in the time that it takes to make a step.
const stepWork = 12

// step changes one partition. A replica moves, unless from is nil, and afterwards leader leads. The zero step is none.
type step struct {
	part             *part
	from, to, leader *node
}

// role is what a node has of a partition, and can pass to another.
type role int

const (
	replica role = iota
	leadership
)

// shift returns the step that passes a role from one node to another, if the rules allow it. A leader's replica takes the leadership along.
func (p *part) shift(r role, from, to *node) (step, bool) {
	switch {
	case r == leadership:
		return step{part: p, leader: to}, p.leader == from && from != to && p.isOn(to) && !p.leaderIsFixed()
	case p.leader == from:
		return step{part: p, from: from, to: to, leader: to}, p.mayMove(from, to)
	}
	return step{part: p, from: from, to: to, leader: p.leader}, p.mayMove(from, to)
}

// apply makes a step, and returns the one that takes it back.
func (l *layout) apply(s step) (undo step) {
	l.work += stepWork
	p := s.part
	undo = step{part: p, from: s.to, to: s.from, leader: p.leader}
	if s.from != nil {
		l.dropReplica(p, s.from)
		l.addReplica(p, s.to)
	}
	if s.leader != p.leader {
		l.dropLeader(p)
		l.addLeader(p, s.leader)
	}
	return undo
}

// try returns the score that some steps would lead to.
func (l *layout) try(steps ...step) score {
	if len(steps) == 0 {
		return l.score
	}
	undo := l.apply(steps[0])
	after := l.try(steps[1:]...)
	l.apply(undo)
	return after
}

// commit makes steps that lead to a better layout, and notes what for.
func (l *layout) commit(steps ...step) {
	before := l.score
	for _, s := range steps {
		l.apply(s)
	}
	reason, _ := l.score.against(&before)
	if reason >= Copied {
		// These steps do the work of earlier ones more cheaply, and so have the same reason.
		for _, s := range steps {
			reason = min(reason, s.part.copiedFor, s.part.ledFor)
		}
	}
	for _, s := range steps {
		p := s.part
		if s.from != nil {
			p.copiedFor = min(p.copiedFor, reason)
		} else {
			p.ledFor = min(p.ledFor, reason)
		}
		if p.topic != nil {
			p.topic.settled = false
		}
	}
	l.commits++
}

// reseat returns the best step that takes a replica off a node, or none.
func (l *layout) reseat(p *part, from *node) step {
	if !p.mayLeave(from) {
		return step{}
	}
	company := p.inRack(from.rack) - 1
	l.dropReplica(p, from)
	var best cheapest
	for _, r := range l.racks {
		if p.inRack(r) > company {
			continue
		}
		l.work += len(r.nodes)
		for _, n := range r.nodes {
			if n != from && !best.outranks(p, n) && p.objection(n) == noObjection {
				best.consider(p, n, p.replicaCost(n))
			}
		}
	}
	l.addReplica(p, from)
	if best.node == nil {
		return step{}
	}
	s := step{part: p, from: from, to: best.node, leader: p.leader}
	undo := l.apply(s)
	s.leader = l.otherLeader(p).leader
	l.apply(undo)
	return s
}

// otherLeader returns the step to the best leader, which may be the present one.
func (l *layout) otherLeader(p *part) step {
	l.work += stepWork
	present := p.leader
	l.dropLeader(p)
	best := p.bestLeader()
	l.addLeader(p, present)
	return step{part: p, leader: best}
}

// choice is the best of some changes, among those that improve a measure or an earlier one.
type choice struct {
	layout *layout
	aim    Measure
	steps  []step
	score  score
}

func (l *layout) choose(aim Measure) *choice { return &choice{layout: l, aim: aim, score: l.score} }

// consider reports whether the steps would be an improvement. They must be of different partitions.
func (c *choice) consider(steps ...step) bool {
	if steps[0].part == nil {
		return false
	}
	after := c.layout.try(steps...)
	if !after.beatsBy(c.aim, &c.layout.score) {
		return false
	}
	if after.beats(&c.score) {
		c.steps = append(c.steps[:0], steps...)
		c.score = after
	}
	return true
}

// commit makes the best change, and reports whether there was any.
func (c *choice) commit() bool {
	if c.steps == nil {
		return false
	}
	c.layout.commit(c.steps...)
	return true
}
