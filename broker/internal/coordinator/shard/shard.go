// Package shard runs a coordinator's state machines on the partitions of a topic. The leader of a partition
// loads a machine from the log, gives it requests, writes its records, and holds each answer back until
// those are committed or the leadership is confirmed. So a coordinator fails over and drains as records do.
//
// It knows no machine but through statemachine.Machine. A kind of coordinator is a pure package that implements
// that, a Set, and glue that turns each request into a call of ask.go. tally_test.go has a small one.
package shard

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Shard serves one partition of a coordinator's topic.
//
// Requests change the state machine on their own goroutines. The shard's
// goroutine loads the log, runs the timers and starts one write at a time, which
// carries whatever has piled up during the one before. A write that fails is
// repeated until it is committed or the tenure ends, so the state machine never
// has to undo anything: the next tenure starts from the log.
//
// A method that says nothing of the lock neither takes nor needs it.
type Shard[M statemachine.Machine] struct {
	cfg    *Config[M]
	index  int32
	logger *slog.Logger
	wake   await.Signal

	mu sync.Mutex
	// These are set only while the partition is led here and loaded. tenure ends when that does.
	tenure  context.Context
	log     Journal
	machine M

	// A call that is not finished is in exactly one of these four.
	held        []*call[M]                       // These wait for a machine.
	parked      map[statemachine.Ticket]*call[M] // These wait for the machine's answer.
	uncommitted []*call[M]                       // These have their answer, and wait for the next write.
	inWrite     []*call[M]                       // These wait for the write that is under way.

	lastTicket statemachine.Ticket
	writer     writerState
	writeBegan time.Time
	stopped    bool
}

func newShard[M statemachine.Machine](cfg *Config[M], index int32) *Shard[M] {
	s := &Shard[M]{cfg: cfg, index: index, wake: await.NewSignal(), parked: map[statemachine.Ticket]*call[M]{}}
	s.logger = cfg.Logger.With("partition", s.Name())
	return s
}

// Name is the name of the shard's partition.
func (s *Shard[M]) Name() string { return fmt.Sprintf("%s/%d", s.cfg.Topic, s.index) }

// ID is that of the shard's partition. It is zero until the topic exists.
func (s *Shard[M]) ID() ids.Partition {
	if p := s.partition(); p != nil {
		return p.ID
	}
	return ids.Partition{}
}

// partition is nil until the topic exists.
func (s *Shard[M]) partition() *metadata.Partition {
	if t := s.cfg.Metadata.State().Topic(s.cfg.Topic); t != nil && !t.InTheWay() {
		return t.Partitions[s.index]
	}
	return nil
}

func (s *Shard[M]) leads() bool {
	p := s.partition()
	return p != nil && p.Leader == s.cfg.Node
}

// run leads whenever the metadata says so, until ctx ends. It takes the lock.
func (s *Shard[M]) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed := s.cfg.Metadata.Changed()
		if s.leads() {
			s.lead(ctx)
			select {
			case <-changed:
			case <-time.After(RetryDelay):
			case <-ctx.Done():
			}
			continue
		}
		s.cfg.Notices.Withdraw(s.Name())
		refused := s.turnAway(ctx)
		if refused {
			select {
			case <-changed:
			case <-s.wake:
			case <-ctx.Done():
			}
		}
	}
	s.locked(s.stop)
}

// turnAway refuses the held requests. But their senders may have heard of this
// node's election before it did, and then it returns false. It takes the lock.
func (s *Shard[M]) turnAway(ctx context.Context) bool {
	held := s.holding()
	if len(held) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	_ = s.cfg.Metadata.Sync(ctx) // Without a quorum, the state at hand is the best there is.
	if s.leads() {
		return false
	}
	s.release(held, kerr.NotCoordinator)
	return true
}

// holding returns the held calls. It takes the lock.
func (s *Shard[M]) holding() (held []*call[M]) {
	s.locked(func() { held = slices.Clone(s.held) })
	return held
}

// stop refuses the held calls, and all that are yet to come. It needs the lock.
func (s *Shard[M]) stop() {
	finish(s.held, kerr.NotCoordinator)
	s.held = nil
	s.stopped = true
}

// locked takes the lock for change, and reports whether that ran to its end. A panic
// may leave the machine half changed, so nothing runs after one, and the node stops.
func (s *Shard[M]) locked(change func()) (survived bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return false
	}
	defer func() {
		cause := recover()
		if cause != nil {
			s.stopped = true
			s.cfg.Fail(fmt.Errorf("a bug in the coordinator of %s: %v\n%s", s.Name(), cause, debug.Stack()))
		}
	}()
	change()
	return true
}
