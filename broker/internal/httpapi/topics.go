package httpapi

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// vouchFor is how long a listing waits for the quorum. It covers an election.
const vouchFor = 2 * time.Second

// latest returns this node's metadata, also without a quorum, and whether it is known to be up to date.
func (s *server) latest(ctx context.Context) (state *metadata.State, fresh bool) {
	ctx, cancel := context.WithTimeout(ctx, vouchFor)
	defer cancel()
	state, err := s.freshState(ctx)
	return state, err == nil
}

func (s *server) topics(r *http.Request) ([]api.Topic, error) {
	state, fresh := s.latest(r.Context())
	topics := slices.Collect(state.TopicsByName())
	extents := s.extents(r.Context(), state, topics)
	out := make([]api.Topic, len(topics))
	for i, t := range topics {
		sum := api.Topic{
			Name:       t.Name,
			Internal:   t.Internal(),
			Partitions: len(t.Partitions),
			Replicas:   t.Partitions[0].Factor(),
			Bytes:      new(int64),
		}
		for _, p := range t.Partitions {
			e, known := extents[p.ID]
			sum.Bytes = addKnown(sum.Bytes, e.Bytes, known)
			sum.Replicas = min(sum.Replicas, p.Factor())
			sum.Offline += metadata.FalseFirst(!p.ISR.Has(p.Leader))
			sum.UnderReplicated += metadata.FalseFirst(p.Short())
			sum.Moving += metadata.FalseFirst(p.Move != nil)
		}
		sum.Unknown = !fresh
		out[i] = sum
	}
	return out, nil
}

func (s *server) partitions(r *http.Request) ([]api.Partition, error) {
	state, fresh := s.latest(r.Context())
	t := state.Topic(r.PathValue("name"))
	if t == nil {
		return nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q", r.PathValue("name"))
	}
	extents := s.extents(r.Context(), state, []*metadata.Topic{t})
	out := make([]api.Partition, len(t.Partitions))
	for i, p := range t.Partitions {
		out[i] = api.Partition{
			Partition: p.ID.Index,
			Leader:    int32(p.Leader),
			Unknown:   !fresh,
			Replicas:  p.Replicas.Int32s(),
			InSync:    p.ISR.Int32s(),
			Adding:    p.Adding().Int32s(),
			Removing:  p.Removing().Int32s(),
		}
		if e, known := extents[p.ID]; known {
			out[i].EndOffset = new(int64(e.End))
			out[i].Bytes = new(e.Bytes)
		}
	}
	return out, nil
}
