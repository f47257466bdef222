package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

// writerState says how a shard's one write is going. Each state is worse than the one before.
type writerState int

const (
	idle    writerState = iota // all that was flushed is committed
	writing                    // for less than stall
	stalled                    // only afterCommit calls wait for it
	failing                    // no call waits for it
)

var errWriteTimeout = errors.New("its replicas have not confirmed a write for " + writeTimeout.String())

// serve runs the timers and starts the writes of one tenure.
func (s *shard) serve(ctx context.Context, log journal) {
	var write sync.WaitGroup
	defer write.Wait()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.wake:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		var records []record.Record
		s.locked(func() {
			now := time.Now()
			s.watchWrite(now)
			s.tick(now)
			records = s.flush(now)
			timer.Reset(s.due().Sub(now))
		})
		if len(records) > 0 {
			write.Go(func() { s.write(ctx, log, records) })
		}
	}
}

// watchWrite stops the wait for a write that takes too long. It needs s.mu.
func (s *shard) watchWrite(now time.Time) {
	age := now.Sub(s.writeBegan)
	if s.writer == writing && age >= stall {
		s.stopWaiting(stalled, afterCommitOrStall, nil)
	}
	if s.writer == stalled && age >= writeTimeout {
		s.giveUp(now, errWriteTimeout)
	}
}

// stopWaiting needs s.mu.
func (s *shard) stopWaiting(next writerState, p pace, err *kerr.Error) {
	s.writer = next
	s.inWrite = finishThose(s.inWrite, p, err)
	s.uncommitted = finishThose(s.uncommitted, p, err)
}

// giveUp answers every call that waits for the write, which is repeated all the same. It needs s.mu.
func (s *shard) giveUp(now time.Time, cause error) {
	if s.writer == failing {
		return
	}
	s.logger.Warn("consumer groups cannot commit until this partition takes writes", "error", cause)
	s.stopWaiting(stalled, afterCommitOrStall, nil)
	s.stopWaiting(failing, afterCommit, kerr.CoordinatorNotAvailable)
	s.machine.RestartTimers(now)
}

// tick needs s.mu.
func (s *shard) tick(now time.Time) {
	// Heartbeats may be stuck behind the commits that wait, so silence proves nothing.
	if s.writer == stalled && !now.Before(s.machine.Due()) {
		s.machine.RestartTimers(now)
	}
	s.machine.Tick(now)
	s.collect()
}

// flush returns the records of the next write, if it is time for one. It needs s.mu.
func (s *shard) flush(now time.Time) []record.Record {
	if s.writer != idle || !s.machine.Dirty() {
		return nil
	}
	s.writer, s.writeBegan = writing, now
	s.inWrite, s.uncommitted = s.uncommitted, nil
	return s.machine.Flush()
}

// due is when serve must look again. It needs s.mu.
func (s *shard) due() time.Time {
	due := s.machine.Due()
	switch s.writer {
	case writing:
		return earlier(due, s.writeBegan.Add(stall))
	case stalled:
		return earlier(due, s.writeBegan.Add(writeTimeout))
	}
	return due
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// write commits records and finishes the calls that wait for them, unless the tenure ends first.
func (s *shard) write(ctx context.Context, log journal, records []record.Record) {
	for {
		err := log.Append(ctx, records)
		if err == nil {
			s.locked(s.written)
			return
		}
		if ctx.Err() != nil || ended(log) {
			return
		}
		s.locked(func() { s.giveUp(time.Now(), err) })
		if !await.Pause(ctx, retryDelay) {
			return
		}
	}
}

// written needs s.mu.
func (s *shard) written() {
	for _, c := range s.inWrite {
		c.committed, c.proven = true, true
	}
	finish(s.inWrite, nil)
	if now := time.Now(); now.Sub(s.writeBegan) >= stall {
		s.machine.RestartTimers(now)
	}
	s.inWrite, s.writer = nil, idle
	s.machine.Stored()
	s.collect()
	if s.machine.Dirty() {
		s.rouse()
	}
}
