package placement

import "slices"

// This file says what each replica and each leadership adds to each measure. A new measure gets its line here.

// need is how much of a node's Room or Excess a replica stands for.
func (p *part) need() int64 { return p.Bytes + p.Growth }

// booking is the need of a replica that arrives. The odd byte keeps an empty one off a node that has no room.
func (p *part) booking() int64 { return p.need() + 1 }

func (p *part) wasOn(n *node) bool { return slices.Contains(p.home, n) }

func (p *part) isOn(n *node) bool { return slices.Contains(p.on, n) }

// overbooked is by how much so many booked bytes would pass the node's Room.
func (n *node) overbooked(booked int64) int64 { return max(booked-max(n.Room, 0), 0) }

// overflow is above 0 if the node cannot take so many booked bytes, of which some have arrived.
func (n *node) overflow(booked, arrived int64) int64 {
	if booked <= n.Room || arrived <= n.Squeeze {
		return 0
	}
	return booked - max(n.Room, n.Squeeze, 0)
}

// replicaCost is what a replica would add to the score, on a node that has none of the partition.
func (p *part) replicaCost(n *node) (cost score) {
	cost[Racks] = int64(p.inRack(n.rack))
	if p.wasOn(n) {
		cost[Room] = max(n.excess+p.need(), 0) - max(n.excess, 0)
	} else {
		cost[Overflow] = n.overflow(n.booked+p.booking(), n.arrived+p.Bytes) - n.overflow(n.booked, n.arrived)
		cost[Room] = n.overbooked(n.booked+p.booking()) - n.overbooked(n.booked)
		cost[Reluctance] = n.Reluctance
		cost[Copied] = p.weight()
	}
	if p.topic != nil {
		cost[TopicReplicas] = nextSquare(int64(p.topic.replicas[n.index]))
	}
	cost[Disks] = n.disk.cost(p.weight())
	cost[Traffic] = n.traffic.cost(p.Writes)
	cost[Replicas] = nextSquare(n.replicas)
	return cost
}

// leaderCost is what the leadership would add to the score, while the partition has no leader.
func (p *part) leaderCost(n *node) (cost score) {
	isNew := len(p.home) == 0 || p.home[0] != n
	switch {
	case n.Leaving:
		cost[Reluctance] = 1 + n.Reluctance
	case isNew:
		cost[Reluctance] = n.Reluctance
	}
	if p.topic != nil {
		cost[TopicLeaders] = nextSquare(int64(p.topic.leaders[n.index]))
	}
	cost[Traffic] = n.traffic.cost(p.sends(p.Factor))
	cost[Leaders] = nextSquare(n.leaders)
	if isNew && len(p.home) > 0 {
		cost[Handovers] = 1
	}
	return cost
}

// nextSquare is what one more adds to the square of a count.
func nextSquare(count int64) int64 { return 2*count + 1 }

func (l *layout) addReplica(p *part, n *node) {
	cost := p.replicaCost(n)
	l.score.add(&cost)
	p.countReplica(n, 1)
	at, _ := slices.BinarySearchFunc(p.on, n, byIndex)
	p.on = slices.Insert(p.on, at, n)
}

func (l *layout) dropReplica(p *part, n *node) {
	at := slices.Index(p.on, n)
	p.on = slices.Delete(p.on, at, at+1)
	p.countReplica(n, -1)
	cost := p.replicaCost(n)
	l.score.subtract(&cost)
}

func (l *layout) addLeader(p *part, n *node) {
	cost := p.leaderCost(n)
	l.score.add(&cost)
	p.countLeader(n, 1)
	p.leader = n
}

func (l *layout) dropLeader(p *part) {
	p.countLeader(p.leader, -1)
	cost := p.leaderCost(p.leader)
	l.score.subtract(&cost)
	p.leader = nil
}

func (p *part) countReplica(n *node, sign int64) {
	if p.wasOn(n) {
		n.excess += sign * p.need()
	} else {
		n.booked += sign * p.booking()
		n.arrived += sign * p.Bytes
	}
	if p.topic != nil {
		p.topic.replicas[n.index] += int32(sign)
	}
	n.disk.load += sign * p.weight()
	n.traffic.load += sign * p.Writes
	n.replicas += sign
}

func (p *part) countLeader(n *node, sign int64) {
	if p.topic != nil {
		p.topic.leaders[n.index] += int32(sign)
	}
	n.traffic.load += sign * p.sends(p.Factor)
	n.leaders += sign
}
