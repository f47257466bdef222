package placement

import (
	"math"
	"slices"
)

// Measure is one way in which a layout can be bad. No measure is made worse for the sake of a later one.
type Measure int

// The measures. A sum of squares is least when its terms are even.
const (
	Overflow      Measure = iota // The bytes that nodes cannot take at all. A search may pass through some, but no answer has any.
	Racks                        // The pairs of a partition's replicas that share a rack.
	Reluctance                   // What reluctant nodes are given, and the leaderships of leaving ones.
	Room                         // The bytes that are in excess, or squeezed in.
	TopicReplicas                // The squares of how many replicas of each topic each node has.
	TopicLeaders                 // The same for leaderships.
	Disks                        // How far disks are from being filled to a like share.
	Traffic                      // How far nodes are from carrying a like traffic.
	Replicas                     // The squares of how many replicas each node has.
	Leaders                      // The same for leaderships.
	Copied                       // The bytes that must be copied to get there.
	Handovers                    // The leaderships that must move.
	measures
)

const (
	// EmptyWeight is what a replica weighs besides its bytes, so that empty ones go by the size of disks too.
	EmptyWeight = 256 << 10

	// A node is even if it is within so many hundredths of its fair share, or within the amount beside that.
	diskTolerance, leastDiskGap       = 5, 1 << 20
	trafficTolerance, leastTrafficGap = 10, 64 << 10

	// precision turns a gauge's penalty into an integer, so that sums are exact. maxPenalty keeps them from overflowing.
	precision  = 1 << 40
	maxPenalty = 1 << 52
)

// score has a figure for each measure. Only differences between scores have a meaning.
type score [measures]int64

func (s *score) add(other *score) {
	for m := range s {
		s[m] += other[m]
	}
}

func (s *score) subtract(other *score) {
	for m := range s {
		s[m] -= other[m]
	}
}

// against returns the first measure in which two scores differ, or measures, and whether s is the better.
func (s *score) against(other *score) (first Measure, better bool) {
	for m := range measures {
		if s[m] != other[m] {
			return m, s[m] < other[m]
		}
	}
	return measures, false
}

func (s *score) beats(other *score) bool {
	_, better := s.against(other)
	return better
}

// beatsBy reports whether s is the better in a measure, or in one before it.
func (s *score) beatsBy(m Measure, other *score) bool {
	first, better := s.against(other)
	return better && first <= m
}

// gauge is a node's load of bytes or of traffic, beside its fair share. That of a leaving node is the zero gauge, and costs nothing.
type gauge struct {
	load int64
	// Any load within slack of fair is as good as fair. That leaves the later measures something to decide.
	fair, slack int64
	scale       float64
}

// calibrate gives the gauge a part of what all nodes have together.
func (g *gauge) calibrate(total int64, part float64, tolerance, leastGap int64) {
	g.fair = max(int64(float64(total)*part), 1)
	g.slack = max(g.fair/100*tolerance, leastGap)
	g.scale = precision / float64(g.fair) / float64(max(total, 1))
}

// off is how far a load lies beyond the slack. It is negative for one that is too low.
func (g *gauge) off(load int64) int64 {
	return max(load-g.fair-g.slack, 0) + min(load-g.fair+g.slack, 0)
}

func (g *gauge) penalty(load int64) int64 {
	off := float64(g.off(load))
	return int64(math.Ceil(min(off*off*g.scale, maxPenalty)))
}

// cost is what more load would add to the penalty.
func (g *gauge) cost(more int64) int64 { return g.penalty(g.load+more) - g.penalty(g.load) }

// slope is the cost of a little more load, in a unit that all nodes share.
func (g *gauge) slope() float64 { return float64(g.off(g.load)) * g.scale }

// fullness is 1 for a fair load.
func (g *gauge) fullness() float64 { return float64(g.load) / float64(max(g.fair, 1)) }

// standing is enough of a layout to tell whether another is worth the moves.
type standing struct {
	score  score
	gauges []gauge
}

func (l *layout) standing() standing {
	s := standing{score: l.score}
	for _, n := range l.staying {
		s.gauges = append(s.gauges, n.disk, n.traffic)
	}
	return s
}

// clearlyBeats is false if only gauges have gained, and none by as much as its slack. A rebalance stops at the edge
// of the slack, so without this the next write would give the next rebalance something to do.
func (s standing) clearlyBeats(before standing) bool {
	for i, now := range s.gauges {
		was := before.gauges[i]
		if abs(was.off(was.load))-abs(now.off(now.load)) > now.slack {
			return true
		}
	}
	counted := func(of score) []int64 { return slices.Concat(of[:Disks], of[Replicas:Copied]) }
	return slices.Compare(counted(s.score), counted(before.score)) < 0
}

func abs(n int64) int64 { return max(n, -n) }
