package shard

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// Pace says what a call's answer waits for.
type Pace int

const (
	// AfterCommit waits for every record up to its own, so that no client
	// learns of anything that the next coordinator might not know.
	AfterCommit Pace = iota
	// AfterCommitOrStall waits likewise, but not for a write that is stalled or
	// fails. It is for what the next coordinator can do without, so that clients
	// go on reading while their partition takes no writes.
	AfterCommitOrStall
	// AtOnce waits for no write.
	AtOnce
)

// Ask has the machine compute an answer, in the sequence of the calls to this shard, and returns a function
// that waits for it and must be called at most once. If the shard cannot answer, that returns what refuse makes of the reason.
func Ask[M statemachine.Machine, T any](
	ctx context.Context, s *Shard[M], pace Pace, apply func(M, time.Time) T, refuse func(*kerr.Error) T,
) func() T {
	var answer T
	wait := s.submit(ctx, &call[M]{
		pace:  pace,
		apply: func(m M, now time.Time, _ statemachine.Ticket) { answer = apply(m, now) },
	})
	return answerOf(wait, &answer, refuse)
}

// Weigh is Ask for a request that seldom changes anything. It is answered at once, unless apply finds the answer to be ahead of the log.
func Weigh[M statemachine.Machine, T any](
	ctx context.Context, s *Shard[M], apply func(M, time.Time) (answer T, ahead bool), refuse func(*kerr.Error) T,
) func() T {
	var answer T
	c := &call[M]{pace: AtOnce}
	c.apply = func(m M, now time.Time, _ statemachine.Ticket) {
		var ahead bool
		answer, ahead = apply(m, now)
		if ahead {
			c.pace = AfterCommit
		}
	}
	return answerOf(s.submit(ctx, c), &answer, refuse)
}

// answerOf returns a function that waits for a call, and then returns its answer or its refusal.
func answerOf[T any](wait func() *kerr.Error, answer *T, refuse func(*kerr.Error) T) func() T {
	return func() T {
		if err := wait(); err != nil {
			return refuse(err)
		}
		return *answer
	}
}

// Peek looks at the machine, if there is one. What it finds is not confirmed, and may only prepare a call. It takes the lock.
func Peek[M statemachine.Machine](s *Shard[M], look func(M)) {
	s.locked(func() {
		if s.log != nil {
			look(s.machine)
		}
	})
}

// Park is Ask for a request that the machine answers when it will, by its ticket.
// The pace is AfterCommitOrStall if mayGoUnstored says so, and otherwise AfterCommit.
func Park[M statemachine.Machine](
	ctx context.Context, s *Shard[M], mayGoUnstored func(M) bool,
	apply func(M, time.Time, statemachine.Ticket), refuse func(*kerr.Error) kmsg.Response,
) func() kmsg.Response {
	c := &call[M]{pace: AfterCommit, mayGoUnstored: mayGoUnstored, apply: apply}
	return answerOf(s.submit(ctx, c), &c.answer, refuse)
}

// Persist is Ask, at the pace AfterCommit, for a request that the machine may hold. When the machine
// gives its ticket back, it is made again, unless its sender has gone meanwhile.
func Persist[M statemachine.Machine, T any](
	ctx context.Context, s *Shard[M], try func(M, time.Time, statemachine.Ticket) (answer T, held bool), refuse func(*kerr.Error) T,
) func() T {
	var answer T
	c := &call[M]{pace: AfterCommit}
	c.apply = func(m M, now time.Time, t statemachine.Ticket) {
		if ctx.Err() != nil {
			answer, c.holds = refuse(kerr.NotCoordinator), false
			return
		}
		answer, c.holds = try(m, now, t)
	}
	return answerOf(s.submit(ctx, c), &answer, refuse)
}

// Reading is the answer to a question that changes nothing, in two versions.
type Reading[T any] struct {
	// Stored is the answer by what is committed.
	Stored T
	// Ahead says that changes which bear on the answer are not committed yet. Latest is then the answer with them.
	Ahead  bool
	Latest T
}

// Read is Ask for a question that must be answered, but never with what is not committed.
// It waits for the changes that bear on the answer, and if their write stalls or fails it answers without them.
func Read[M statemachine.Machine, T any](ctx context.Context, s *Shard[M], read func(M) Reading[T]) func() (T, *kerr.Error) {
	var reading Reading[T]
	c := &call[M]{pace: AtOnce}
	c.apply = func(m M, _ time.Time, _ statemachine.Ticket) {
		reading = read(m)
		if reading.Ahead {
			c.pace = AfterCommitOrStall
		}
	}
	wait := s.submit(ctx, c)
	return func() (T, *kerr.Error) {
		if err := wait(); err != nil {
			var none T
			return none, err
		}
		if reading.Ahead && c.committed {
			return reading.Latest, nil
		}
		return reading.Stored, nil
	}
}

// Gather starts on every item at once, and returns a function that waits for all their answers.
func Gather[Item, Answer any](items []Item, start func(Item) func() Answer) func() []Answer {
	waits := make([]func() Answer, len(items))
	for i, item := range items {
		waits[i] = start(item)
	}
	return func() []Answer {
		answers := make([]Answer, len(waits))
		for i, wait := range waits {
			answers[i] = wait()
		}
		return answers
	}
}
