package group

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/group/internal/core"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// shard serves the groups of one partition of the offsets topic.
//
// Requests change the state machine on their own goroutines. The shard's
// goroutine loads the log, runs the timers and writes: one write at a time, which
// carries whatever has piled up during the one before. A write that fails is
// repeated until it is committed or the tenure ends, so the state machine never
// has to undo anything: the next tenure starts from the log.
type shard struct {
	index    int32
	node     ids.Node
	metadata Metadata
	open     func(context.Context, ids.Partition) (journal, error)
	logger   *slog.Logger
	wake     chan struct{}

	mu          sync.Mutex
	machine     *core.Machine // nil unless the partition is led here and loaded
	held        []*call       // not applied yet, for want of a machine
	parked      map[core.Ticket]*call
	uncommitted []*call // answered by the machine; they wait for the next write
	lastTicket  core.Ticket
	writing     bool // flushed records are not committed yet
	failing     bool // and an attempt to write them has failed
	stopped     bool
}

// partition is nil until the offsets topic exists.
func (s *shard) partition() *cluster.Partition {
	if t := s.metadata.State().Topic(cluster.OffsetsTopic); t != nil {
		return t.Partitions[s.index]
	}
	return nil
}

func (s *shard) leads() bool {
	p := s.partition()
	return p != nil && p.Leader == s.node
}

func (s *shard) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed := s.metadata.Changed()
		if s.leads() {
			s.lead(ctx)
			select {
			case <-changed:
			case <-time.After(retryDelay):
			case <-ctx.Done():
			}
			continue
		}
		if s.turnAway(ctx) {
			select {
			case <-changed:
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	finish(s.held, kerr.NotCoordinator)
	s.held, s.stopped = nil, true
}

// turnAway refuses the held requests. But their senders may have heard of this
// node's election before it did, and then it returns false.
func (s *shard) turnAway(ctx context.Context) bool {
	s.mu.Lock()
	held := slices.Clone(s.held)
	s.mu.Unlock()
	if len(held) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	_ = s.metadata.Sync(ctx) // without a quorum, the state at hand is the best there is
	if s.leads() {
		return false
	}
	s.release(held, kerr.NotCoordinator)
	return true
}

// lead serves for one tenure.
func (s *shard) lead(ctx context.Context) {
	log, err := s.open(ctx, s.partition().ID)
	if err != nil {
		s.logger.Debug("cannot coordinate groups yet", "error", err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		select {
		case <-log.Ended():
			cancel()
		case <-ctx.Done():
		}
	})

	began := time.Now()
	machine := core.New(world{s.metadata})
	if err := s.load(ctx, log, machine); err != nil {
		if ctx.Err() == nil && !ended(log) {
			s.logger.Error("cannot load consumer groups", "error", err)
			pause(ctx, maxHold)
		}
		return
	}
	s.logger.Debug("coordinating groups", "load", time.Since(began))
	s.takeOffice(machine)
	defer s.resign()
	s.serve(ctx, log)
}

func (s *shard) load(ctx context.Context, log journal, machine *core.Machine) error {
	if err := log.Replay(ctx, machine.Replay); err != nil {
		return err
	}
	// The machine drops the offsets of topics that it cannot find, so it must
	// know of every topic that the last coordinator knew of.
	for s.metadata.Sync(ctx) != nil {
		if !pause(ctx, retryDelay) {
			return ctx.Err()
		}
	}
	return nil
}

func (s *shard) takeOffice(machine *core.Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	machine.Start(time.Now())
	s.machine = machine
	for _, c := range s.held {
		s.apply(c)
	}
	s.held = nil
}

func (s *shard) resign() {
	s.mu.Lock()
	defer s.mu.Unlock()
	finish(slices.AppendSeq(s.uncommitted, maps.Values(s.parked)), kerr.NotCoordinator)
	clear(s.parked)
	s.machine, s.uncommitted, s.writing, s.failing = nil, nil, false, false
}

func (s *shard) serve(ctx context.Context, log journal) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.wake:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		now := time.Now()
		s.machine.Tick(now)
		s.collect()
		records, waiting := s.machine.Flush(now), s.uncommitted
		s.uncommitted, s.writing = nil, len(records) > 0
		timer.Reset(s.machine.Due().Sub(now))
		s.mu.Unlock()

		if len(records) > 0 && !s.write(ctx, log, records, waiting) {
			return
		}
	}
}

// write commits records and finishes the calls that wait for them. It returns false if the tenure ended first.
func (s *shard) write(ctx context.Context, log journal, records []record.Record, waiting []*call) bool {
	began := time.Now()
	for failed := false; ; failed = true {
		err := log.Append(ctx, records)
		if err == nil {
			break
		}
		if ctx.Err() != nil || ended(log) {
			finish(waiting, kerr.NotCoordinator)
			return false
		}
		if !failed {
			s.logger.Warn("consumer groups cannot commit or rebalance until this partition takes writes", "error", err)
		}
		s.mu.Lock()
		finish(append(waiting, s.uncommitted...), kerr.CoordinatorNotAvailable)
		waiting, s.uncommitted, s.failing = nil, nil, true
		s.mu.Unlock()
		if !pause(ctx, retryDelay) {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	finish(waiting, nil)
	s.writing, s.failing = false, false
	if now := time.Now(); now.Sub(began) >= stall {
		s.machine.RestartTimers(now)
	}
	s.collect()
	return true
}

func (s *shard) summaries() []Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machine == nil {
		return nil
	}
	return s.machine.Summaries()
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
