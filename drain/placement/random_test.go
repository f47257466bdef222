package placement

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const mib = 1 << 20

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to try, in place of each test's own number")
)

func forSeeds(t *testing.T, count uint64, test func(random *rand.Rand) error) {
	if *seedCount > 0 {
		count = *seedCount
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		if err := test(rand.New(rand.NewPCG(seed, 17))); err != nil {
			t.Errorf("%v\nreplay: go test ./drain/placement -run '^%s$' -first %d -seeds 1", err, t.Name(), seed)
		}
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomCluster has unlike racks, disks, sizes and traffic, and replicas that favour some of the nodes.
func randomCluster(random *rand.Rand, nodes, partitions int) Cluster {
	var c Cluster
	used := 1 + random.IntN(nodes)
	largest := oneOf[int64](random, 1, 100*mib, 100*mib)
	busiest := oneOf[int64](random, 1, 10*mib)
	for left := partitions; left > 0; {
		topic := make([]Partition, min(1+random.IntN(oneOf(random, 2, partitions)), left))
		left -= len(topic)
		factor := 1 + random.IntN(min(nodes, 3))
		for i := range topic {
			p := &topic[i]
			p.Bytes = random.Int64N(largest)
			p.Writes = oneOf(random, 0, random.Int64N(busiest))
			p.Growth = p.Writes
			for _, n := range random.Perm(max(used, factor))[:factor] {
				p.Replicas = append(p.Replicas, ids.Node(n+1))
			}
		}
		c.Topics = append(c.Topics, topic)
	}
	racks := 1 + random.IntN(3)
	usual := max(int64(partitions)*300*mib/int64(nodes), 300*mib)
	for i := range nodes {
		c.Nodes = append(c.Nodes, Node{
			ID: ids.Node(i + 1), Rack: fmt.Sprint(random.IntN(racks)), Closed: random.IntN(12) == 0,
			Space: oneOf(random, usual, usual, usual/3, 4*usual), Other: oneOf(random, 0, 0, 0, usual/10), Squeeze: -1,
		})
	}
	c.measureRoom()
	return c
}

// measureRoom gives each node the room that its replicas leave of its space.
func (c Cluster) measureRoom() {
	free := map[ids.Node]int64{}
	for _, p := range slices.Concat(c.Topics...) {
		for _, n := range p.Replicas {
			free[n] -= p.Bytes + p.Growth
		}
	}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Room = free[n.ID] + n.Space - n.Other
		n.Excess = max(-n.Room, 0)
	}
}

// wishing asks a function for each partition's wish. Factor 0 leaves the partition as it is.
func wishing(c Cluster, wish func(Ref, Partition) Wish) problem {
	pr := problem{Cluster: c}
	for t, partitions := range c.Topics {
		for i, p := range partitions {
			if w := wish(Ref{t, i}, p); w.Factor > 0 {
				w.Ref = Ref{t, i}
				pr.wishes = append(pr.wishes, w)
			}
		}
	}
	return pr
}

func rebalancing(c Cluster) problem {
	return wishing(c, func(_ Ref, p Partition) Wish { return Wish{Factor: len(p.Replicas)} })
}

// filling is a drain, a new topic, more partitions or another factor.
func filling(random *rand.Rand, c Cluster) problem {
	for i := range c.Nodes {
		c.Nodes[i].Excess = 0
		c.Nodes[i].Squeeze = oneOf(random, -1, c.Nodes[i].Room+c.Nodes[i].Space/20)
		c.Nodes[i].Reluctance = oneOf[int64](random, 0, 0, 0, 0, 1)
	}
	factor := 1 + random.IntN(min(len(c.Nodes), 3))
	switch random.IntN(3) {
	case 0:
		c.Nodes[0].Leaving = true
		return wishing(c, func(_ Ref, p Partition) Wish {
			if !p.Replicas.Has(1) {
				return Wish{}
			}
			return Wish{Factor: len(p.Replicas), Keep: p.Replicas.Without(1), Avoid: metadata.Nodes{1}, Racks: problem{Cluster: c}.span(p.Replicas)}
		})
	case 1:
		had := random.IntN(len(c.Topics[0]))
		clear(c.Topics[0][had:])
		racks := map[string]bool{}
		for _, n := range c.Nodes {
			racks[n.Rack] = true
		}
		return wishing(c, func(_ Ref, p Partition) Wish {
			if len(p.Replicas) > 0 {
				return Wish{}
			}
			return Wish{Factor: factor, Racks: min(factor, len(racks))}
		})
	}
	return wishing(c, func(ref Ref, p Partition) Wish {
		switch {
		case ref.Topic > 0 || len(p.Replicas) == factor:
			return Wish{}
		case len(p.Replicas) < factor:
			return Wish{Factor: factor, Keep: p.Replicas}
		}
		return Wish{Factor: factor}
	})
}

// check holds an answer to the hard rules, and returns its score.
func (pr problem) check(answer []metadata.Nodes) (score, error) {
	for i, w := range pr.wishes {
		if rule := pr.breach(w, answer[i]); rule != "" {
			return score{}, fmt.Errorf("%+v gets %v, against the rule of %s", w, answer[i], rule)
		}
	}
	s, fits := pr.judge(answer)
	if !fits {
		return s, fmt.Errorf("%v does not fit", answer)
	}
	return s, nil
}

// carryOut makes the moves, after which the old copies' room is free.
func (pr problem) carryOut(answer []metadata.Nodes) {
	for i, w := range pr.wishes {
		pr.Topics[w.Topic][w.Index].Replicas = answer[i]
	}
	pr.measureRoom()
}

func same(a, b []metadata.Nodes) bool { return slices.EqualFunc(a, b, slices.Equal) }

// rebalanceUntilDone plans and moves as a job does, and returns how many plans had moves and did not say that they were
// unfinished. It fails if a plan breaks a rule, or does not make the cluster better.
func (pr problem) rebalanceUntilDone() (wholePlans int, err error) {
	const most = 10
	for range most {
		outcomes, unfinished := pr.Rebalance(pr.wishes)
		answer := replicasOf(outcomes)
		if same(answer, pr.present()) {
			return wholePlans, nil
		}
		before, _ := pr.judge(pr.present())
		after, err := pr.check(answer)
		if err != nil {
			return wholePlans, err
		}
		if slices.Compare(after[:Copied], before[:Copied]) >= 0 {
			return wholePlans, fmt.Errorf("the measures go from %v to %v", before, after)
		}
		for i, was := range pr.present() {
			if o := outcomes[i]; !slices.Equal(o.Replicas, was) && (o.Reason >= Copied || o.Reason == Reluctance) {
				return wholePlans, fmt.Errorf("%v changes to %v for no reason", was, o.Replicas)
			}
		}
		pr.carryOut(answer)
		if !unfinished {
			wholePlans++
		}
	}
	return wholePlans, fmt.Errorf("there is still something to do after %d plans", most)
}

func anyCluster(random *rand.Rand) Cluster {
	return randomCluster(random, 2+random.IntN(9), 1+random.IntN(oneOf(random, 20, 150, 600)))
}

func TestARebalanceKeepsTheRulesMakesNothingWorseAndEnds(t *testing.T) {
	forSeeds(t, 40, func(random *rand.Rand) error {
		_, err := rebalancing(anyCluster(random)).rebalanceUntilDone()
		return err
	})
}

func TestWithRoomToSpareOnePlanIsEnough(t *testing.T) {
	forSeeds(t, 40, func(random *rand.Rand) error {
		c := anyCluster(random)
		for i := range c.Nodes {
			c.Nodes[i].Space *= 100
			c.Nodes[i].Closed = false // A plan may take a move off such a node back, and the next may not.
		}
		c.measureRoom()
		plans, err := rebalancing(c).rebalanceUntilDone()
		if err == nil && plans > 1 {
			return fmt.Errorf("it takes %d plans", plans)
		}
		return err
	})
}

func TestWithoutObstaclesEveryTopicEndsEvenAndUncrowded(t *testing.T) {
	forSeeds(t, 40, func(random *rand.Rand) error {
		racks := 1 + random.IntN(3)
		c := randomCluster(random, racks*(1+random.IntN(8)), 1+random.IntN(400))
		sizes := RackSizes{}
		for i := range c.Nodes {
			c.Nodes[i] = Node{ID: c.Nodes[i].ID, Rack: fmt.Sprint(i % racks), Space: 1000 * c.Nodes[i].Space}
			sizes[c.Nodes[i].Rack]++
		}
		c.measureRoom()
		if _, err := rebalancing(c).rebalanceUntilDone(); err != nil {
			return err
		}
		for _, partitions := range c.Topics {
			replicas, leaders := make([]int, len(c.Nodes)), make([]int, len(c.Nodes))
			for _, p := range partitions {
				leaders[p.Replicas[0]-1]++
				var in []string
				for _, n := range p.Replicas {
					replicas[n-1]++
					in = append(in, c.Nodes[n-1].Rack)
				}
				if sizes.Crowded(in) {
					return fmt.Errorf("a partition is in the racks %v of %v", in, sizes)
				}
			}
			if slices.Max(replicas) > slices.Min(replicas)+1 || slices.Max(leaders) > slices.Min(leaders)+1 {
				return fmt.Errorf("a topic has the replicas %v and the leaders %v", replicas, leaders)
			}
		}
		return nil
	})
}

func TestFilledVacanciesKeepTheRules(t *testing.T) {
	forSeeds(t, 100, func(random *rand.Rand) error {
		pr := filling(random, randomCluster(random, 2+random.IntN(9), 1+random.IntN(150)))
		met := problem{Cluster: pr.Cluster}
		var answer []metadata.Nodes
		for i, o := range pr.Place(pr.wishes) {
			if o.Refusal == nil {
				met.wishes = append(met.wishes, pr.wishes[i])
				answer = append(answer, o.Replicas)
			}
		}
		_, err := met.check(answer)
		return err
	})
}

// agree compares Place, which is Rebalance without its regard for small gains, with an exhaustive search.
func (pr problem) agree() error {
	outcomes := pr.Place(pr.wishes)
	best, want := pr.exhaust()
	refused := slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Refusal != nil })
	if refused || best == nil {
		if refused != (best == nil) {
			return fmt.Errorf("the model gives %+v, and the search %v", outcomes, best)
		}
		return nil
	}
	got, err := pr.check(replicasOf(outcomes))
	if err == nil && got != want {
		first, _ := got.against(&want)
		return fmt.Errorf("measure %d: %v scores %v, and the best is %v with %v", first, replicasOf(outcomes), got, best, want)
	}
	return err
}

func TestARebalanceAgreesWithAnExhaustiveSearch(t *testing.T) {
	forSeeds(t, 150, func(random *rand.Rand) error {
		nodes := 2 + random.IntN(3)
		return rebalancing(randomCluster(random, nodes, 1+random.IntN(8-nodes))).agree()
	})
}

func TestFillingAgreesWithAnExhaustiveSearch(t *testing.T) {
	forSeeds(t, 300, func(random *rand.Rand) error {
		nodes := 2 + random.IntN(3)
		return filling(random, randomCluster(random, nodes, 1+random.IntN(8-nodes))).agree()
	})
}
