package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// cancelExpected cancels the jobs that a request names, unless one has changed. It is a route of its own,
// because an older node would ignore a condition on DELETE, and cancel.
func (s *server) cancelExpected(r *http.Request) ([]api.Job, error) {
	body, err := read[api.CancelRequest](r)
	switch {
	case err != nil:
		return nil, err
	case body.Kind != api.KindDrain && body.Kind != api.KindRebalance:
		return nil, metadata.Errorf(metadata.Invalid, "the kind is %.40q, and only a drain or a rebalance can be cancelled", body.Kind)
	case body.Expect == nil:
		return nil, metadata.Errorf(metadata.Invalid, "name the jobs to cancel in expect")
	}
	state, err := s.freshState(r.Context())
	if err != nil {
		return nil, err
	}
	kind := metadata.JobKind(body.Kind)
	expected, refusal := drain.Expect(state, kind, nil, body.Expect)
	if refusal != nil {
		return nil, refusal
	}
	if state.Level.Has(release.Expectations) {
		err = s.proposeCancel(r.Context(), metadata.Cancel{Expect: expected})
	} else {
		err = s.cancelAtLevel1(r.Context(), expected)
	}
	if err != nil {
		return nil, err
	}
	var nodes metadata.Nodes
	for _, e := range expected {
		nodes = append(nodes, e.Node)
	}
	return s.describeEach(r.Context(), kind, nodes)
}

func (s *server) cancel(kind metadata.JobKind) func(*http.Request) (api.Job, error) {
	return func(r *http.Request) (api.Job, error) {
		id, err := node(r)
		if err == nil {
			err = s.proposeCancel(r.Context(), metadata.Cancel{Kind: kind, Node: id})
		}
		if err != nil {
			return api.Job{}, err
		}
		return s.describe(r.Context(), kind, id)
	}
}

func (s *server) proposeCancel(ctx context.Context, cancel metadata.Cancel) error {
	cancel.At = time.Now()
	_, err := s.propose(ctx, metadata.Command{Cancel: &cancel})
	return err
}
