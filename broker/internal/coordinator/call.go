package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
)

// pace says what a call's answer waits for.
type pace int

const (
	// afterCommit waits for every record up to its own, so that no client
	// learns of anything that the next coordinator might not know.
	afterCommit pace = iota
	// afterCommitOrStall waits likewise, but not for a write that is stalled or
	// fails. It is for what the next coordinator can do without, so that groups
	// go on reading while their partition takes no writes.
	afterCommitOrStall
	// atOnce waits for no write.
	atOnce
)

// call is one request on its way through a shard. It is finished exactly once.
type call struct {
	pace  pace
	apply func(*group.Machine, time.Time, group.Ticket)
	// mayGoUnstored is set for a request that the state machine answers when it will, and chooses its pace.
	mayGoUnstored func(*group.Machine) bool

	done chan *kerr.Error // nil if the answer stands
	// These may be read once done has delivered.
	answer    kmsg.Response // of a parked call
	log       journal       // of the tenure that applied the call
	committed bool          // every record up to its own is committed
	proven    bool          // by a write that began after the call, which only a leader can commit
}

func finish(calls []*call, err *kerr.Error) {
	for _, c := range calls {
		c.done <- err
	}
}

// finishThose finishes the calls that have a pace, and returns the others.
func finishThose(calls []*call, p pace, err *kerr.Error) []*call {
	return slices.DeleteFunc(calls, func(c *call) bool {
		if c.pace != p {
			return false
		}
		c.done <- err
		return true
	})
}

// ask has the state machine compute an answer, in the order of the calls to
// ask, and returns a function that waits for it.
func ask[T any](
	ctx context.Context, s *shard, p pace, apply func(*group.Machine, time.Time) T, refuse func(*kerr.Error) T,
) func() T {
	var answer T
	wait := s.submit(ctx, &call{pace: p, apply: func(m *group.Machine, now time.Time, _ group.Ticket) { answer = apply(m, now) }})
	return func() T {
		if err := wait(); err != nil {
			return refuse(err)
		}
		return answer
	}
}

// park is ask for the requests that the state machine answers when it will.
func park(
	ctx context.Context, s *shard, mayGoUnstored func(*group.Machine) bool,
	apply func(*group.Machine, time.Time, group.Ticket), refuse func(*kerr.Error) kmsg.Response,
) func() kmsg.Response {
	c := &call{pace: afterCommit, mayGoUnstored: mayGoUnstored, apply: apply}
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
	survived := s.locked(func() {
		switch {
		case s.machine != nil:
			s.apply(c)
		case len(s.held) >= maxWaiting:
			c.done <- kerr.CoordinatorNotAvailable
		default:
			s.held = append(s.held, c)
			heldTooLong = time.After(maxHold)
			s.rouse()
		}
	})
	if !survived {
		return func() *kerr.Error { return kerr.NotCoordinator }
	}
	return func() *kerr.Error {
		for {
			select {
			case err := <-c.done:
				if err != nil || c.proven {
					return err
				}
				return confirm(ctx, c.log)
			case <-heldTooLong:
				s.release([]*call{c}, kerr.CoordinatorLoadInProgress)
			case <-ctx.Done():
				s.release([]*call{c}, kerr.NotCoordinator)
				return kerr.NotCoordinator
			}
		}
	}
}

// confirm keeps a node that was deposed, and has not heard of it, from answering.
func confirm(ctx context.Context, log journal) *kerr.Error {
	if log.Confirm(ctx) != nil {
		return kerr.NotCoordinator
	}
	return nil
}

// release refuses those of the calls that are still held.
func (s *shard) release(calls []*call, err *kerr.Error) {
	s.locked(func() {
		for _, c := range calls {
			if i := slices.Index(s.held, c); i >= 0 {
				s.held = slices.Delete(s.held, i, i+1)
				c.done <- err
			}
		}
	})
}

// apply needs s.mu.
func (s *shard) apply(c *call) {
	parks := c.mayGoUnstored != nil
	if parks && c.mayGoUnstored(s.machine) {
		c.pace = afterCommitOrStall
	}
	crowded := len(s.uncommitted) >= maxWaiting
	if c.pace == afterCommit && (s.writer == failing || crowded) {
		c.done <- kerr.CoordinatorNotAvailable
		return
	}
	due := s.machine.Due()
	s.lastTicket++
	c.log = s.log
	c.apply(s.machine, time.Now(), s.lastTicket)
	if parks {
		s.parked[s.lastTicket] = c
	} else {
		s.queue(c)
	}
	s.collect()
	mustWrite := s.writer == idle && s.machine.Dirty()
	if mustWrite || s.machine.Due().Before(due) {
		s.rouse()
	}
}

// queue takes a call that has its answer, and finishes it unless it is to wait for a write. It needs s.mu.
func (s *shard) queue(c *call) {
	hopeless := s.writer >= stalled || len(s.uncommitted) >= maxWaiting
	switch {
	case c.pace == atOnce, c.pace == afterCommitOrStall && hopeless:
		c.done <- nil
	case s.writer == failing:
		c.done <- kerr.CoordinatorNotAvailable
	default:
		s.uncommitted = append(s.uncommitted, c)
	}
}

// collect takes the state machine's answers, and gives out all that wait if the log is up to date. It needs s.mu.
func (s *shard) collect() {
	for _, a := range s.machine.Answers() {
		c := s.parked[a.Ticket]
		delete(s.parked, a.Ticket)
		c.answer = a.Response
		s.queue(c)
	}
	if s.writer == idle && !s.machine.Dirty() {
		for _, c := range s.uncommitted {
			c.committed = true
		}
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
