package shard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/problem"
)

// lead serves for one tenure. It takes the lock.
func (s *Shard[M]) lead(ctx context.Context) {
	log, err := s.cfg.Open(ctx, s.partition().ID)
	if err != nil {
		s.logger.Debug("cannot coordinate "+s.cfg.ShortSubject+" yet", "error", err)
		s.release(s.holding(), kerr.NotCoordinator) // Another node may know of a later leader.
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
	machine := s.cfg.NewMachine()
	if err := s.load(ctx, log, machine); err != nil {
		if ctx.Err() == nil && !await.IsClosed(log.Ended()) {
			s.cannotLoad(err)
			await.Pause(ctx, MaxHold)
		}
		return
	}
	s.logger.Debug("coordinating "+s.cfg.ShortSubject, "load", time.Since(began))
	s.cfg.Notices.Withdraw(s.Name())
	s.takeOffice(ctx, log, machine)
	defer s.locked(s.resign)
	s.serve(ctx, log)
}

func (s *Shard[M]) load(ctx context.Context, log Journal, machine M) error {
	if err := log.Replay(ctx, machine.Replay); err != nil {
		return err
	}
	// A machine may judge its records by the metadata, as when it hides the offsets of topics
	// that it cannot find. So the metadata must have all that the last coordinator knew.
	for {
		if err := s.cfg.Metadata.Sync(ctx); err == nil {
			return nil
		}
		if !await.Pause(ctx, RetryDelay) {
			return ctx.Err()
		}
	}
}

// cannotLoad names the trouble, since the partition itself may look healthy.
func (s *Shard[M]) cannotLoad(err error) {
	s.cfg.Notices.Post(s.Name(), problem.Notice{
		Cause: problem.Cause{
			Code:   api.WritesBlocked,
			What:   fmt.Sprintf("node %d cannot load the %s of %s: %v", s.cfg.Node, s.cfg.Subject, s.Name(), err),
			Remedy: fmt.Sprintf("let another replica lead with `ebb node maintenance %d`", s.cfg.Node),
		},
		Unhealthy: true,
	})
}

// takeOffice starts a machine that is loaded, and gives it the held calls. It takes the lock.
func (s *Shard[M]) takeOffice(ctx context.Context, log Journal, machine M) {
	s.locked(func() {
		machine.Start(time.Now(), log.FirstEpoch())
		s.tenure = ctx
		s.log = log
		s.machine = machine
		for len(s.held) > 0 {
			c := s.held[0]
			s.held = s.held[1:]
			s.apply(c)
		}
	})
}

// resign refuses every call of the tenure that has ended, and forgets its machine. It needs the lock.
func (s *Shard[M]) resign() {
	finish(slices.Concat(s.inWrite, s.uncommitted, slices.Collect(maps.Values(s.parked))), kerr.NotCoordinator)
	clear(s.parked)
	s.inWrite = nil
	s.uncommitted = nil
	s.writer = idle
	s.log = nil
	var none M
	s.machine = none
}
