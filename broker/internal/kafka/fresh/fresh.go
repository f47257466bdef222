// Package fresh gives handlers metadata that is up to date, as far as the quorum can be reached.
//
// A node that cannot reach the quorum answers from the state at hand, since stale
// metadata serves clients better than none. But it must have tried for long enough.
// A node that has just been thawed knows no leader either, and its state is the
// stalest of all.
package fresh

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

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

// Quorum is this node's member of the metadata quorum.
type Quorum interface {
	State() *metadata.State
	Changed() <-chan struct{}
	Propose(context.Context, metadata.Command) (metadata.Result, error)
	Sync(context.Context) error
	Leader() ids.Node
}

// Metadata is a Quorum that knows when waiting for it is of no use. It is safe for concurrent use.
type Metadata struct {
	Quorum
	// noQuorumUntil is the verdict of WatchQuorum, or nil.
	noQuorumUntil atomic.Pointer[time.Time]
}

// New returns metadata that takes the quorum to be there.
func New(q Quorum) *Metadata { return &Metadata{Quorum: q} }

// Fresh returns a state that shows whatever any node has told a client so far,
// or, if the quorum does not answer, the one at hand.
func (m *Metadata) Fresh(ctx context.Context) *metadata.State {
	until := m.noQuorumUntil.Load()
	if until == nil || time.Now().After(*until) {
		ctx, cancel := context.WithTimeout(ctx, freshTimeout)
		defer cancel()
		_ = m.Sync(ctx) // after a failure the state at hand is the best there is
	}
	return m.State()
}

// WatchQuorum finds out when the quorum is gone, so that requests need not wait
// for it, until ctx ends. Its verdict lapses by itself if the process stands still.
func (m *Metadata) WatchQuorum(ctx context.Context) {
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		probe, cancel := context.WithTimeout(ctx, probeEvery)
		err := m.Sync(probe)
		if err == nil {
			m.noQuorumUntil.Store(nil)
		}
		<-probe.Done()
		cancel()
		failures++
		stoodStill := time.Since(began) > probeOverrun
		if err == nil || stoodStill {
			failures = 0
		}
		if failures >= probesToGiveUp {
			m.noQuorumUntil.Store(new(began.Add(probeEvery + probeOverrun)))
		}
	}
}
