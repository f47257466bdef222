package conn

import (
	"context"
	"fmt"
)

// Memory is the budgets that all connections of a node share. They are waited
// for in the sequence of these fields, so that no wait is circular.
type Memory struct {
	// Requests is for frames that are being read or served.
	Requests *Budget
	// Decoded is for the items that requests list, from their decoding to their answer.
	Decoded *Budget
	// Responses is for answers that are being built or written. It is apart
	// from Requests, so that consumers who do not read cannot hold up producers.
	Responses *Budget
}

// NewMemory returns budgets of which nothing is used.
func NewMemory(l Limits) *Memory {
	return &Memory{
		Requests:  newBudget(l.RequestBytes, l.Grace),
		Decoded:   newBudget(l.DecodedBytes, l.Grace),
		Responses: newBudget(l.ResponseBytes, l.Grace),
	}
}

// claim is the memory that one request holds from its decoding to its answer.
type claim struct {
	// own is its part of the connection's allowance.
	own int
	// decoded stands in for own if the request is too large for that.
	decoded *Lease
	// answer is set for an answer that grows with the cluster.
	answer *Lease
}

// claimFor waits until the request may be decoded.
func (s *session) claimFor(ctx context.Context, r Request, api *API) (claim, error) {
	cost, _, err := s.tally.Walk(api.Shape, r.Body, r.Version, r.Flexible)
	if err != nil {
		return claim{}, r.Malformed(err)
	}
	if limit := s.srv.cfg.Limits.DecodedBytes; cost > limit {
		return claim{}, fmt.Errorf("%w: a %s request lists so much that it would take %d MiB, and the limit is %d MiB; split it",
			ErrProtocol, r.Key.Name(), cost>>20, limit>>20)
	}
	// Only the reader adds, so the sum cannot have risen meanwhile.
	if int(s.owned.Load())+cost <= ownBytes {
		s.owned.Add(int64(cost))
		return claim{own: cost}, nil
	}
	decoded, err := s.srv.cfg.Memory.Decoded.take(ctx, cost, s.evict)
	return claim{decoded: decoded}, err
}

func (s *session) release(c claim) {
	s.owned.Add(-int64(c.own))
	c.decoded.Release()
	c.answer.Release()
}

// roomForAnswer waits for the memory of a large answer. For a small one it returns the nil lease.
func (s *session) roomForAnswer(ctx context.Context, size int) (*Lease, error) {
	if size <= writeBufferSize {
		return nil, nil
	}
	return s.srv.cfg.Memory.Responses.take(ctx, size, s.evict)
}
