package kafka

import "context"

// claim is the memory that one request holds from its decoding to its answer. Budgets are
// waited for in one order, which is requests, decoded, responses, so that no wait is circular.
type claim struct {
	// own is its part of the connection's allowance.
	own int
	// decoded stands in for own if the request is too large for that.
	decoded *lease
	// answer is set for an answer that grows with the cluster.
	answer *lease
}

// claim waits until the request may be decoded.
func (s *session) claim(ctx context.Context, r request, e *endpoint) (claim, error) {
	cost, err := s.tally.costOf(r, e.shape)
	if err != nil {
		return claim{}, err
	}
	if cost > s.limits.decodedBytes {
		return claim{}, r.tooCostly(cost, s.limits.decodedBytes)
	}
	// Only the reader adds, so the sum cannot have risen meanwhile.
	if int(s.owned.Load())+cost <= ownBytes {
		s.owned.Add(int64(cost))
		return claim{own: cost}, nil
	}
	decoded, err := s.decoded.take(ctx, cost, s.evict)
	return claim{decoded: decoded}, err
}

func (s *session) release(c claim) {
	s.owned.Add(-int64(c.own))
	c.decoded.release()
	c.answer.release()
}

// roomForAnswer waits for the memory of a large answer. For a small one it returns the nil lease.
func (s *session) roomForAnswer(ctx context.Context, size int) (*lease, error) {
	if size <= writeBufferSize {
		return nil, nil
	}
	return s.responses.take(ctx, size, s.evict)
}
