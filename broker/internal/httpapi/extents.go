package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	askExtents peer.Method[map[string][]int32, map[string][]extent] = "extents"
	// gatherFor is how long a page or a scrape waits for another node's figures.
	gatherFor = 2 * time.Second
)

// extent is how far a log goes.
type extent struct {
	Index int32      `json:"i"`
	Start ids.Offset `json:"s"` // Zero also if the node did not say.
	End   ids.Offset `json:"e"`
	Bytes int64      `json:"b"`
}

// gather asks several nodes at once, and returns the answers that came in time.
func gather[Q, A any](ctx context.Context, t *peer.Transport, method peer.Method[Q, A], questions map[ids.Node]Q) map[ids.Node]A {
	ctx, cancel := peer.WithPatience(ctx, gatherFor)
	defer cancel()
	var wg sync.WaitGroup
	var mu sync.Mutex
	answers := map[ids.Node]A{}
	for node, question := range questions {
		wg.Go(func() {
			answer, err := method.Call(ctx, t, node, question)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[node] = answer
			}
		})
	}
	wg.Wait()
	return answers
}

// extents asks the leaders of the topics' partitions, once each.
func (s *server) extents(ctx context.Context, state *metadata.State, topics []*metadata.Topic) map[ids.Partition]extent {
	questions := map[ids.Node]map[string][]int32{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if questions[p.Leader] == nil {
				questions[p.Leader] = map[string][]int32{}
			}
			questions[p.Leader][t.Name] = append(questions[p.Leader][t.Name], p.ID.Index)
		}
	}
	delete(questions, ids.NoNode)
	found := map[ids.Partition]extent{}
	answers := gather(ctx, s.Transport, askExtents, questions)
	for node, answer := range answers {
		for name := range questions[node] {
			topic := state.Topic(name).ID
			for _, e := range answer[name] {
				found[ids.Partition{Topic: topic, Index: e.Index}] = e
			}
		}
	}
	return found
}

// localExtents answers for the partitions that this node knows itself to lead. Any other copy may be behind.
func (s *server) localExtents(ctx context.Context, asked map[string][]int32) (map[string][]extent, error) {
	arrived := time.Now()
	state := s.Metadata.State()
	answer := map[string][]extent{}
	for name, indexes := range asked {
		t := state.Topic(name)
		if t == nil {
			continue
		}
		for _, index := range indexes {
			e, known := s.localExtent(ctx, arrived, ids.Partition{Topic: t.ID, Index: index})
			if known {
				answer[name] = append(answer[name], e)
			}
		}
	}
	return answer, nil
}

func (s *server) localExtent(ctx context.Context, arrived time.Time, id ids.Partition) (e extent, known bool) {
	reader, err := s.Replicas.Reader(ctx, arrived, id, ids.NoEpoch)
	if err != nil {
		return extent{}, false
	}
	offsets, err := reader.Offsets()
	if err != nil {
		return extent{}, false
	}
	return extent{Index: id.Index, Start: offsets.Start, End: offsets.Committed, Bytes: reader.Bytes()}, true
}

// addKnown adds to a sum that one unknown term makes nil for good.
func addKnown(sum *int64, term int64, known bool) *int64 {
	if sum == nil || !known {
		return nil
	}
	*sum += term
	return sum
}
