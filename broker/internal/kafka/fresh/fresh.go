package kafka

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

// A node that cannot reach the quorum answers from the state at hand, since stale
// metadata serves clients better than none. But it must have tried for long enough.
// A node that has just been thawed knows no leader either, and its state is the
// stalest of all.
const (
	// probeEvery is the time between two looks at the quorum, and how long each may take.
	probeEvery = time.Second
	// probesToGiveUp is how many must fail in a row. Together they outlast an election.
	probesToGiveUp = 2
	// probeOverrun is how long a look can seem to take before the process must have stood still.
	probeOverrun = probeEvery * 3 / 2
	// freshTimeout bounds a request's own wait, while it is not yet known that the quorum is gone.
	freshTimeout = probesToGiveUp * probeEvery
)

// Fresh returns a state that shows whatever any node has told a client so far,
// or, if the quorum does not answer, the one at hand.
func (srv *Server) Fresh(ctx context.Context) *metadata.State {
	if until := srv.noQuorumUntil.Load(); until == nil || time.Now().After(*until) {
		ctx, cancel := context.WithTimeout(ctx, freshTimeout)
		defer cancel()
		_ = srv.cfg.Metadata.Sync(ctx) // after a failure the state at hand is the best there is
	}
	return srv.cfg.Metadata.State()
}

// WatchQuorum finds out when the quorum is gone, so that requests need not wait
// for it, until ctx ends. Its verdict lapses by itself if the process stands still.
func (srv *Server) WatchQuorum(ctx context.Context) {
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		probe, cancel := context.WithTimeout(ctx, probeEvery)
		err := srv.cfg.Metadata.Sync(probe)
		if err == nil {
			srv.noQuorumUntil.Store(nil)
		}
		<-probe.Done()
		cancel()
		failures++
		if stoodStill := time.Since(began) > probeOverrun; err == nil || stoodStill {
			failures = 0
		}
		if failures >= probesToGiveUp {
			srv.noQuorumUntil.Store(new(began.Add(probeEvery + probeOverrun)))
		}
	}
}
