package group

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/group/internal/core"
)

// pace says what a call's answer waits for.
type pace int

const (
	// afterCommit waits for every record up to its own, so that no client
	// learns of anything that the next coordinator might not know.
	afterCommit pace = iota
	// atOnce is for heartbeats, which must keep a group alive while writes fail.
	atOnce
	// afterRebalance waits for the state machine to answer, and then as afterCommit.
	afterRebalance
)

// call is one request on its way through a shard. It is finished exactly once.
type call struct {
	pace   pace
	apply  func(*core.Machine, time.Time, core.Ticket)
	answer kmsg.Response    // of an afterRebalance call
	done   chan *kerr.Error // nil if the answer stands
}

func finish(calls []*call, err *kerr.Error) {
	for _, c := range calls {
		c.done <- err
	}
}

// ask has the state machine compute an answer, in the order of the calls to
// ask, and returns a function that waits for it.
func ask[T any](
	ctx context.Context, s *shard, p pace, apply func(*core.Machine, time.Time) T, refuse func(*kerr.Error) T,
) func() T {
	var answer T
	wait := s.submit(ctx, &call{pace: p, apply: func(m *core.Machine, now time.Time, _ core.Ticket) { answer = apply(m, now) }})
	return func() T {
		if err := wait(); err != nil {
			return refuse(err)
		}
		return answer
	}
}

// park is ask for the requests that the state machine answers when it will.
func park(
	ctx context.Context, s *shard, apply func(*core.Machine, time.Time, core.Ticket), refuse func(*kerr.Error) kmsg.Response,
) func() kmsg.Response {
	c := &call{pace: afterRebalance, apply: apply}
	wait := s.submit(ctx, c)
	return func() kmsg.Response {
		if err := wait(); err != nil {
			return refuse(err)
		}
		return c.answer
	}
}

// submit applies a call, or holds it until it is known whether this node coordinates its group.
func (s *shard) submit(ctx context.Context, c *call) (wait func() *kerr.Error) {
	c.done = make(chan *kerr.Error, 1)
	var heldTooLong <-chan time.Time
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped:
		c.done <- kerr.NotCoordinator
	case c.pace != atOnce && s.failing, len(s.held) >= maxWaiting, c.pace != atOnce && len(s.uncommitted) >= maxWaiting:
		c.done <- kerr.CoordinatorNotAvailable
	case s.machine == nil:
		s.held = append(s.held, c)
		heldTooLong = time.After(maxHold)
		s.rouse()
	default:
		s.apply(c)
	}
	return func() *kerr.Error {
		for {
			select {
			case err := <-c.done:
				return err
			case <-heldTooLong:
				s.release([]*call{c}, kerr.CoordinatorLoadInProgress)
			case <-ctx.Done():
				s.release([]*call{c}, kerr.NotCoordinator)
				return kerr.NotCoordinator
			}
		}
	}
}

// release refuses those of the calls that are still held.
func (s *shard) release(calls []*call, err *kerr.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range calls {
		if i := slices.Index(s.held, c); i >= 0 {
			s.held = slices.Delete(s.held, i, i+1)
			c.done <- err
		}
	}
}

// apply needs s.mu.
func (s *shard) apply(c *call) {
	due := s.machine.Due()
	s.lastTicket++
	if c.pace == afterRebalance {
		s.parked[s.lastTicket] = c
	}
	c.apply(s.machine, time.Now(), s.lastTicket)
	switch c.pace {
	case atOnce:
		c.done <- nil
	case afterCommit:
		s.uncommitted = append(s.uncommitted, c)
	}
	s.collect()
	if s.machine.Dirty() || s.machine.Due().Before(due) {
		s.rouse()
	}
}

// collect takes the state machine's answers, and gives out all that wait if the log is up to date. It needs s.mu.
func (s *shard) collect() {
	for _, a := range s.machine.Answers() {
		c := s.parked[a.Ticket]
		delete(s.parked, a.Ticket)
		c.answer = a.Response
		s.uncommitted = append(s.uncommitted, c)
	}
	if !s.writing && !s.machine.Dirty() {
		finish(s.uncommitted, nil)
		s.uncommitted = nil
	}
}

func (s *shard) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
