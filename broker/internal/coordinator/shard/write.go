package shard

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
	idle    writerState = iota // All that was flushed is committed.
	writing                    // The write has taken less than Stall.
	stalled                    // Only AfterCommit calls wait for the write.
	failing                    // No call waits for the write.
)

var errWriteTimeout = errors.New("its replicas have not confirmed a write for " + writeTimeout.String())

// serve runs the timers and starts the writes of one tenure. It takes the lock.
func (s *Shard[M]) serve(ctx context.Context, log Journal) {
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

// watchWrite stops the wait for a write that takes too long. It needs the lock.
func (s *Shard[M]) watchWrite(now time.Time) {
	age := now.Sub(s.writeBegan)
	if s.writer == writing && age >= Stall {
		s.stopWaiting(stalled, AfterCommitOrStall, nil)
	}
	if s.writer == stalled && age >= writeTimeout {
		s.giveUp(now, errWriteTimeout)
	}
}

// stopWaiting enters a worse state, and finishes the calls of the pace that does not wait in it. It needs the lock.
func (s *Shard[M]) stopWaiting(next writerState, pace Pace, err *kerr.Error) {
	s.writer = next
	s.inWrite = finishThose(s.inWrite, pace, err)
	s.uncommitted = finishThose(s.uncommitted, pace, err)
}

// giveUp answers every call that waits for the write, which is repeated all the same. It needs the lock.
func (s *Shard[M]) giveUp(now time.Time, cause error) {
	if s.writer == failing {
		return
	}
	s.logger.Warn(s.cfg.Subject+" cannot commit until this partition takes writes", "error", cause)
	s.stopWaiting(stalled, AfterCommitOrStall, nil)
	s.stopWaiting(failing, AfterCommit, kerr.CoordinatorNotAvailable)
	s.machine.RestartTimers(now)
}

// tick runs the machine's timers. It needs the lock.
func (s *Shard[M]) tick(now time.Time) {
	// Heartbeats may be stuck behind the commits that wait, so silence proves nothing.
	if s.writer == stalled && !now.Before(s.machine.Due()) {
		s.machine.RestartTimers(now)
	}
	s.machine.Tick(now)
	s.collect()
}

// flush returns the records of the next write, if it is time for one. It needs the lock.
func (s *Shard[M]) flush(now time.Time) []record.Record {
	if s.writer != idle || !s.machine.Dirty() {
		return nil
	}
	s.writer = writing
	s.writeBegan = now
	s.inWrite = s.uncommitted
	s.uncommitted = nil
	return s.machine.Flush()
}

// due is when serve must look again. It needs the lock.
func (s *Shard[M]) due() time.Time {
	due := s.machine.Due()
	switch s.writer {
	case writing:
		return earlier(due, s.writeBegan.Add(Stall))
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

// write commits records and finishes the calls that wait for them, unless the tenure ends first. It takes the lock.
func (s *Shard[M]) write(ctx context.Context, log Journal, records []record.Record) {
	for {
		err := log.Append(ctx, records)
		if err == nil {
			s.locked(s.written)
			return
		}
		if ctx.Err() != nil || await.IsClosed(log.Ended()) {
			return
		}
		s.locked(func() { s.giveUp(time.Now(), err) })
		if !await.Pause(ctx, RetryDelay) {
			return
		}
	}
}

// written follows the commit of a write. It needs the lock.
func (s *Shard[M]) written() {
	for _, c := range s.inWrite {
		c.committed = true
		c.proven = true
	}
	finish(s.inWrite, nil)
	now := time.Now()
	if now.Sub(s.writeBegan) >= Stall {
		s.machine.RestartTimers(now)
	}
	s.inWrite = nil
	s.writer = idle
	s.machine.Stored()
	s.collect()
	if s.machine.Dirty() {
		s.wake.Wake()
	}
}
