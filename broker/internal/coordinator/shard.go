package coordinator

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// shard serves the groups of one partition of the offsets topic.
//
// Requests change the state machine on their own goroutines. The shard's
// goroutine loads the log, runs the timers and starts one write at a time, which
// carries whatever has piled up during the one before. A write that fails is
// repeated until it is committed or the tenure ends, so the state machine never
// has to undo anything: the next tenure starts from the log.
type shard struct {
	index    int32
	node     ids.Node
	metadata Metadata
	open     func(context.Context, ids.Partition) (journal, error)
	clock    Clock
	notices  *problem.Notices
	fail     func(error)
	logger   *slog.Logger
	wake     chan struct{}

	mu          sync.Mutex
	machine     *group.Machine // nil unless the partition is led here and loaded
	log         journal        // likewise
	held        []*call        // not applied yet, for want of a machine
	parked      map[group.Ticket]*call
	uncommitted []*call // answered by the machine; they wait for the next write
	inWrite     []*call // they wait for the write that is under way
	lastTicket  group.Ticket
	writer      writerState
	writeBegan  time.Time
	stopped     bool
}

func (s *shard) name() string { return fmt.Sprintf("%s/%d", metadata.OffsetsTopic, s.index) }

// partition is nil until the offsets topic exists.
func (s *shard) partition() *metadata.Partition {
	if t := s.metadata.State().Topic(metadata.OffsetsTopic); t != nil {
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
		s.notices.Withdraw(s.name())
		if s.turnAway(ctx) {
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
// node's election before it did, and then it returns false.
func (s *shard) turnAway(ctx context.Context) bool {
	held := s.holding()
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

func (s *shard) holding() (held []*call) {
	s.locked(func() { held = slices.Clone(s.held) })
	return held
}

// lead serves for one tenure.
func (s *shard) lead(ctx context.Context) {
	log, err := s.open(ctx, s.partition().ID)
	if err != nil {
		s.logger.Debug("cannot coordinate groups yet", "error", err)
		s.release(s.holding(), kerr.NotCoordinator) // another node may know of a later leader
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
	machine := group.New(world{s.clock, s.metadata})
	if err := s.load(ctx, log, machine); err != nil {
		if ctx.Err() == nil && !ended(log) {
			s.cannotLoad(err)
			await.Pause(ctx, maxHold)
		}
		return
	}
	s.logger.Debug("coordinating groups", "load", time.Since(began))
	s.notices.Withdraw(s.name())
	s.takeOffice(log, machine)
	defer s.locked(s.resign)
	s.serve(ctx, log)
}

func (s *shard) load(ctx context.Context, log journal, machine *group.Machine) error {
	if err := log.Replay(ctx, machine.Replay); err != nil {
		return err
	}
	// The machine hides the offsets of topics that it cannot find, so it must
	// know of every topic that the last coordinator knew of.
	for s.metadata.Sync(ctx) != nil {
		if !await.Pause(ctx, retryDelay) {
			return ctx.Err()
		}
	}
	return nil
}

// cannotLoad names the trouble, since the partition itself may look healthy.
func (s *shard) cannotLoad(err error) {
	s.notices.Post(s.name(), problem.Notice{
		Cause: problem.Cause{
			Code:   api.WritesBlocked,
			What:   fmt.Sprintf("node %d cannot load the consumer groups of %s: %v", s.node, s.name(), err),
			Remedy: fmt.Sprintf("let another replica lead with `ebb node maintenance %d`", s.node),
		},
		Unhealthy: true,
	})
}

func (s *shard) takeOffice(log journal, machine *group.Machine) {
	s.locked(func() {
		machine.Start(time.Now())
		s.log, s.machine = log, machine
		for len(s.held) > 0 {
			c := s.held[0]
			s.held = s.held[1:]
			s.apply(c)
		}
	})
}

// resign needs s.mu.
func (s *shard) resign() {
	finish(slices.Concat(s.inWrite, s.uncommitted, slices.Collect(maps.Values(s.parked))), kerr.NotCoordinator)
	clear(s.parked)
	s.log, s.machine, s.inWrite, s.uncommitted, s.writer = nil, nil, nil, nil, idle
}

// stop needs s.mu.
func (s *shard) stop() {
	finish(s.held, kerr.NotCoordinator)
	s.held, s.stopped = nil, true
}

// locked runs change under s.mu, and reports whether it ran to its end. A panic
// may leave the groups half changed, so nothing runs after one, and the node stops.
func (s *shard) locked(change func()) (survived bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return false
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.stopped = true
			s.fail(fmt.Errorf("a bug in the coordinator of %s: %v\n%s", s.name(), cause, debug.Stack()))
		}
	}()
	change()
	return true
}
