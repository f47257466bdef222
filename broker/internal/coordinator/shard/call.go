package shard

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// call is one request on its way through a shard. It is finished exactly once.
type call[M statemachine.Machine] struct {
	pace  Pace
	apply func(M, time.Time, statemachine.Ticket)
	// mayGoUnstored is set only for a call that is parked, and chooses its pace.
	mayGoUnstored func(M) bool
	// holds is set by apply if the machine holds the call, which is then applied again.
	holds bool

	// done delivers a refusal, or nil if the answer stands. The fields below it may be read after that.
	done chan *kerr.Error
	// answer is set only for a call that was parked.
	answer kmsg.Response
	// log is that of the tenure that applied the call.
	log Journal
	// committed says that every record up to the call's own is committed.
	committed bool
	// proven says that a write was committed that began after the call, which shows that this node still led.
	proven bool
}

func finish[M statemachine.Machine](calls []*call[M], err *kerr.Error) {
	for _, c := range calls {
		c.done <- err
	}
}

// finishThose finishes the calls that have a pace, and returns the others.
func finishThose[M statemachine.Machine](calls []*call[M], pace Pace, err *kerr.Error) []*call[M] {
	return slices.DeleteFunc(calls, func(c *call[M]) bool {
		if c.pace != pace {
			return false
		}
		c.done <- err
		return true
	})
}

// submit applies a call, or holds it until it is known whether this node leads the partition. It takes the lock.
func (s *Shard[M]) submit(ctx context.Context, c *call[M]) (wait func() *kerr.Error) {
	c.done = make(chan *kerr.Error, 1)
	var heldTooLong <-chan time.Time
	survived := s.locked(func() {
		switch {
		case s.log != nil:
			s.apply(c)
		case len(s.held) >= MaxWaiting:
			c.done <- kerr.CoordinatorNotAvailable
		default:
			s.held = append(s.held, c)
			heldTooLong = time.After(MaxHold)
			s.wake.Wake()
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
				s.release([]*call[M]{c}, kerr.CoordinatorLoadInProgress)
			case <-ctx.Done():
				s.release([]*call[M]{c}, kerr.NotCoordinator)
				return kerr.NotCoordinator
			}
		}
	}
}

// confirm keeps a node that was deposed, and has not heard of it, from answering.
func confirm(ctx context.Context, log Journal) *kerr.Error {
	if err := log.Confirm(ctx); err != nil {
		return kerr.NotCoordinator
	}
	return nil
}

// release refuses those of the calls that are still held. It takes the lock.
func (s *Shard[M]) release(calls []*call[M], err *kerr.Error) {
	s.locked(func() {
		for _, c := range calls {
			if i := slices.Index(s.held, c); i >= 0 {
				s.held = slices.Delete(s.held, i, i+1)
				c.done <- err
			}
		}
	})
}

// apply gives a call to the machine, unless it would have to wait for a write that cannot take it. It needs the lock.
func (s *Shard[M]) apply(c *call[M]) {
	parks := c.mayGoUnstored != nil
	if parks && c.mayGoUnstored(s.machine) {
		c.pace = AfterCommitOrStall
	}
	cannotCommit := s.writer == failing || len(s.uncommitted) >= MaxWaiting
	if c.pace == AfterCommit && cannotCommit {
		c.done <- kerr.CoordinatorNotAvailable
		return
	}
	due := s.machine.Due()
	s.lastTicket++
	c.log = s.log
	c.apply(s.machine, time.Now(), s.lastTicket)
	if parks || c.holds {
		s.parked[s.lastTicket] = c
	} else {
		s.queue(c)
	}
	s.collect()
	mustWrite := s.writer == idle && s.machine.Dirty()
	if mustWrite || s.machine.Due().Before(due) {
		s.wake.Wake()
	}
}

// queue takes a call that has its answer, and finishes it unless it is to wait for a write. It needs the lock.
func (s *Shard[M]) queue(c *call[M]) {
	hopeless := s.writer >= stalled || len(s.uncommitted) >= MaxWaiting
	switch {
	case c.pace == AtOnce, c.pace == AfterCommitOrStall && hopeless:
		c.done <- nil
	case s.writer == failing:
		c.done <- kerr.CoordinatorNotAvailable
	default:
		s.uncommitted = append(s.uncommitted, c)
	}
}

// collect takes the state machine's answers, and gives out all that wait if the log is up to date. It needs the lock.
func (s *Shard[M]) collect() {
	for _, a := range s.machine.Answers() {
		c := s.parked[a.Ticket]
		delete(s.parked, a.Ticket)
		if c.holds {
			s.apply(c)
			continue
		}
		c.answer = a.Response
		s.queue(c)
	}
	if s.cfg.Dispatch != nil {
		s.cfg.Dispatch(s.tenure, s.machine)
	}
	if s.writer == idle && !s.machine.Dirty() {
		for _, c := range s.uncommitted {
			c.committed = true
		}
		finish(s.uncommitted, nil)
		s.uncommitted = nil
	}
}
