package placement

import (
	"iter"
	"math"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// problem is a question to the model. Its methods answer the slow way, and share only the gauge with it.
// A node's id is its index plus 1.
type problem struct {
	Cluster
	wishes []Wish
}

func (pr problem) partition(w Wish) Partition { return pr.Topics[w.Topic][w.Index] }

func (pr problem) present() (answer []metadata.Nodes) {
	for _, w := range pr.wishes {
		answer = append(answer, pr.partition(w).Replicas)
	}
	return answer
}

func replicasOf(outcomes []Outcome) (answer []metadata.Nodes) {
	for _, o := range outcomes {
		answer = append(answer, o.Replicas)
	}
	return answer
}

func (pr problem) rackPairs(replicas metadata.Nodes) (pairs int64) {
	for _, a := range replicas {
		for _, b := range replicas {
			if a < b && pr.Nodes[a-1].Rack == pr.Nodes[b-1].Rack {
				pairs++
			}
		}
	}
	return pairs
}

func (pr problem) span(replicas metadata.Nodes) int {
	racks := map[string]bool{}
	for _, n := range replicas {
		racks[pr.Nodes[n-1].Rack] = true
	}
	return len(racks)
}

// breach names the hard rule that one partition's replicas break, if any.
func (pr problem) breach(w Wish, replicas metadata.Nodes) string {
	was := pr.partition(w).Replicas
	hadVacancy := len(was.Without(w.Avoid...)) != w.Factor
	barred := func(n ids.Node) bool { return pr.Nodes[n-1].Closed || pr.Nodes[n-1].Leaving }
	arrivals := replicas.Without(was...)
	switch {
	case len(metadata.Nodes{}.With(replicas...)) != w.Factor || len(replicas) != w.Factor:
		return "distinct nodes"
	case !replicas.HasAll(w.Keep) || len(replicas.Within(w.Avoid)) > 0:
		return "the wish"
	case len(was) > 0 && w.Keep.Has(was[0]) && replicas[0] != was[0]:
		return "the leader that stays"
	case len(arrivals.That(barred)) > 0 || w.Factor < len(was) && len(arrivals) > 0:
		return "who may receive"
	case pr.span(replicas) < w.Racks || !hadVacancy && pr.rackPairs(replicas) > pr.rackPairs(was):
		return "racks"
	}
	return ""
}

type tally struct {
	replicas, leaders, bytes, traffic, arrivals, arrived, booked, shed int64
}

// judge scores an answer, and reports whether every node has room for it.
func (pr problem) judge(answer []metadata.Nodes) (s score, fits bool) {
	tallies := make([]tally, len(pr.Nodes)+1)
	for t, partitions := range pr.Topics {
		ofTopic := make([]tally, len(tallies))
		for i, p := range partitions {
			replicas := p.Replicas
			if at := slices.IndexFunc(pr.wishes, func(w Wish) bool { return w.Ref == Ref{t, i} }); at >= 0 {
				replicas = answer[at]
			}
			pr.count(&s, p, replicas, tallies, ofTopic)
		}
		for _, n := range ofTopic {
			s[TopicReplicas] += n.replicas * n.replicas
			s[TopicLeaders] += n.leaders * n.leaders
		}
	}
	var bytes, traffic, space, staying int64
	for _, n := range pr.Nodes {
		bytes += tallies[n.ID].bytes
		traffic += tallies[n.ID].traffic
		if !n.Leaving {
			bytes += n.Other
			space += n.Space
			staying++
		}
	}
	fits = true
	for _, n := range pr.Nodes {
		has := tallies[n.ID]
		fits = fits && (has.arrivals == 0 || has.booked <= n.Room || has.arrived <= n.Squeeze)
		s[Room] += max(n.Excess-has.shed, 0) + max(has.booked-max(n.Room, 0), 0)
		s[Reluctance] += has.arrivals * n.Reluctance
		s[Replicas] += has.replicas * has.replicas
		s[Leaders] += has.leaders * has.leaders
		if n.Leaving {
			continue
		}
		var disk, net gauge
		disk.calibrate(bytes, float64(n.Space)/float64(space), diskTolerance, leastDiskGap)
		net.calibrate(traffic, 1/float64(staying), trafficTolerance, leastTrafficGap)
		s[Disks] += disk.penalty(has.bytes + n.Other)
		s[Traffic] += net.penalty(has.traffic)
	}
	return s, fits
}

func (pr problem) count(s *score, p Partition, replicas metadata.Nodes, tallies, ofTopic []tally) {
	s[Racks] += pr.rackPairs(replicas)
	for i, n := range replicas {
		has := &tallies[n]
		has.replicas++
		has.bytes += p.Bytes + EmptyWeight
		has.traffic += p.Writes
		ofTopic[n].replicas++
		if i == 0 {
			has.leaders++
			has.traffic += p.Writes * int64(len(replicas))
			ofTopic[n].leaders++
		}
		if !p.Replicas.Has(n) {
			has.arrivals++
			has.arrived += p.Bytes
			has.booked += p.Bytes + p.Growth + 1
			s[Copied] += p.Bytes + EmptyWeight
		}
	}
	for _, n := range p.Replicas {
		if !replicas.Has(n) {
			tallies[n].shed += p.Bytes + p.Growth
		}
	}
	if len(replicas) == 0 {
		return
	}
	switch leader := pr.Nodes[replicas[0]-1]; {
	case leader.Leaving:
		s[Reluctance] += 1 + leader.Reluctance
	case len(p.Replicas) == 0 || p.Replicas[0] != leader.ID:
		s[Reluctance] += leader.Reluctance
	}
	if len(p.Replicas) > 0 && replicas[0] != p.Replicas[0] {
		s[Handovers]++
	}
}

// options yields each set of nodes that a partition may have, with each leader.
func (pr problem) options(w Wish) iter.Seq[metadata.Nodes] {
	return func(yield func(metadata.Nodes) bool) {
		for set := range 1 << len(pr.Nodes) {
			var members metadata.Nodes
			for i, n := range pr.Nodes {
				if set>>i&1 == 1 {
					members = append(members, n.ID)
				}
			}
			for _, leader := range members {
				replicas := metadata.Nodes{leader}.With(members...)
				if pr.breach(w, replicas) == "" && !yield(replicas) {
					return
				}
			}
		}
	}
}

// exhaust tries every answer, and returns the best with its score. It returns nil if none keeps the rules.
func (pr problem) exhaust() (best []metadata.Nodes, bestScore score) {
	var options [][]metadata.Nodes
	for _, w := range pr.wishes {
		options = append(options, slices.Collect(pr.options(w)))
	}
	bestScore[Overflow] = math.MaxInt64
	answer := make([]metadata.Nodes, len(pr.wishes))
	var walk func(i int)
	walk = func(i int) {
		if i < len(answer) {
			for _, answer[i] = range options[i] {
				walk(i + 1)
			}
			return
		}
		if s, fits := pr.judge(answer); fits && slices.Compare(s[:], bestScore[:]) < 0 {
			best = slices.Clone(answer)
			bestScore = s
		}
	}
	walk(0)
	return best, bestScore
}
