package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// promisedFor is how long partitions that were placed are counted on, before they are in the metadata.
const promisedFor = 5 * time.Second

// Wanted asks for a new topic's partitions, or for more of a topic that exists. It crosses the peer protocol as JSON.
type Wanted struct {
	Topic string `json:"topic"`
	// Total is how many partitions the topic is to have.
	Total int `json:"total"`
	// Factor is 0 for the default, or for that of the topic.
	Factor int `json:"factor,omitempty"`
}

// Placed answers a Wanted. It has neither replicas nor a refusal if the request is for the metadata alone to decide:
// if it breaks a limit, or needs a node that is being repaired.
type Placed struct {
	Replicas []metadata.Nodes `json:"replicas,omitempty"`
	Refusal  *metadata.Error  `json:"refusal,omitempty"`
}

// Newcomers places new partitions. It remembers its answers until they are in the
// metadata, so that topics which are created at once do not all go to the same nodes. The zero value is ready.
type Newcomers struct {
	promised map[string]promise
}

type promise struct {
	at       time.Time
	total    int
	replicas []metadata.Nodes
}

// Place answers each of some requests. Those of a dry run are not remembered.
func (nc *Newcomers) Place(v View, wanted []Wanted, dryRun bool) []Placed {
	if nc.promised == nil {
		nc.promised = map[string]promise{}
	}
	maps.DeleteFunc(nc.promised, func(topic string, p promise) bool {
		return v.Now.Sub(p.at) > promisedFor || partitionsOf(v.State.Topic(topic)) >= p.total
	})
	placed := v.place(wanted, nc.others(wanted))
	for i, w := range wanted {
		if !dryRun && placed[i].Replicas != nil {
			nc.promised[w.Topic] = promise{at: v.Now, total: w.Total, replicas: placed[i].Replicas}
		}
	}
	return placed
}

// others returns the partitions that were promised to topics besides those that are wanted now.
func (nc *Newcomers) others(wanted []Wanted) (topics [][]placement.Partition) {
	others := maps.Clone(nc.promised)
	for _, w := range wanted {
		delete(others, w.Topic)
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		var partitions []placement.Partition
		for _, replicas := range others[name].replicas {
			partitions = append(partitions, placement.Partition{Replicas: replicas})
		}
		topics = append(topics, partitions)
	}
	return topics
}

func partitionsOf(t *metadata.Topic) int {
	if t == nil {
		return 0
	}
	return len(t.Partitions)
}

func (v View) place(wanted []Wanted, promised [][]placement.Partition) []Placed {
	pl := v.newPlacer()
	// Clients must find their coordinator whatever the state of the disks.
	anywhere := len(wanted) == 1 && v.State.Reserved(wanted[0].Topic)
	cluster := pl.cluster(forNewcomers(anywhere))
	cluster.Topics = append(cluster.Topics, promised...)
	racks := len(v.rackSizes())
	// A node that is being repaired counts as staying, and is left to the metadata to use.
	hosts := len(slices.DeleteFunc(v.State.Staying(), (*metadata.Node).Leaving))
	room := metadata.MaxPartitions
	var wishes []placement.Wish
	// askedBy has the index of the request for each wish.
	var askedBy []int
	for i, w := range wanted {
		t := v.State.Topic(w.Topic)
		more := w.Total - partitionsOf(t)
		if more < 1 || more > room {
			continue
		}
		room -= more
		at, factor := len(cluster.Topics), cmp.Or(w.Factor, v.State.FactorOfNew(w.Topic))
		if t == nil {
			cluster.Topics = append(cluster.Topics, nil)
		} else {
			at, factor = pl.stock().topicAt[t.ID], len(t.Partitions[0].Target())
		}
		if factor < 1 || factor > hosts {
			continue
		}
		for range more {
			wishes = append(wishes, placement.Wish{Ref: placement.Ref{Topic: at, Index: len(cluster.Topics[at])}, Factor: factor, Racks: min(factor, racks)})
			cluster.Topics[at] = append(cluster.Topics[at], placement.Partition{})
			askedBy = append(askedBy, i)
		}
	}
	placed := make([]Placed, len(wanted))
	for i, outcome := range cluster.Place(wishes) {
		answer := &placed[askedBy[i]]
		switch {
		case answer.Refusal != nil:
		case outcome.Refusal != nil:
			*answer = Placed{Refusal: refuseNewcomer(cluster, wishes[i])}
		default:
			answer.Replicas = append(answer.Replicas, outcome.Replicas)
		}
	}
	return placed
}

// forNewcomers lets an empty replica onto any disk that takes writes. It goes to a node that is away only for the
// sake of a hard rule, and is then complete when that returns.
func forNewcomers(evenIfFull bool) terms {
	return func(n *metadata.Node, d disk, as *placement.Node) {
		as.Closed = false
		as.Reluctance = int64(metadata.FalseFirst(!n.Serving()))
		if !d.full || !n.Up || evenIfFull {
			as.Squeeze = max(as.Squeeze, 0)
		}
	}
}

func refuseNewcomer(c placement.Cluster, w placement.Wish) *metadata.Error {
	var full metadata.Nodes
	for _, n := range c.Nodes {
		if !n.Leaving && n.Squeeze < 0 {
			full = append(full, n.ID)
		}
	}
	rule := "each needs a node of its own with room on its disk"
	if w.Racks > 1 {
		rule = fmt.Sprintf("%s, in %d racks in all", rule, w.Racks)
	}
	return metadata.Errorf(metadata.InvalidFactor,
		"there is no place for %d replicas: %s, and there is none on %s; make room there, add a node, or ask for fewer replicas",
		w.Factor, rule, problem.Nodes(full))
}
