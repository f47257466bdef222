package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// nearly is the lag within which the high watermark waits for a follower
	// that is not yet in sync. Under steady writes it might else never reach it.
	nearly = 100 * time.Millisecond
	// longAgo is when a follower that has shown nothing was last caught up.
	longAgo = -24 * time.Hour
)

// admit proposes the followers that hold every record that may be committed.
func (t *Tenure) admit(b logstate.Bounds) {
	p, state := t.r.part, t.r.set.State()
	var add []metadata.Process
	for _, f := range t.followers {
		member := p.ISR.Has(f.node)
		if member && !p.Restarted.Has(f.node) || !f.streaming || f.durable < max(b.Committed, t.start) {
			continue
		}
		if state.Admissible(f.process()) && !f.full || member && state.IsLatest(f.process()) {
			add = append(add, f.process())
		}
	}
	if len(add) > 0 {
		t.alter(metadata.Alter{Add: add})
	}
}

func (t *Tenure) dropLaggards(now time.Duration) {
	end := t.r.log.Bounds().End
	var drop metadata.Nodes
	for _, f := range t.followers {
		if !t.r.part.ISR.Has(f.node) || f.durable >= end {
			continue
		}
		t.r.wantTick()
		if clogged := t.r.set.cfg.Clogged; f.streaming && f.durable >= f.next && (clogged == nil || !clogged(Link{Peer: f.node, Leading: true})) {
			f.caughtUp = now // it has all that it was sent, so the leader is the slow one
		} else if now-f.caughtUp > t.r.set.State().Settings.ReplicaLagTime || t.sparesFull(f, len(drop), now) {
			drop = append(drop, f.node)
		}
	}
	if len(drop) > 0 && t.pending == nil {
		t.r.set.cfg.Logger.Warn("dropping followers that lag", "partition", t.r.name(), "followers", drop)
		t.alter(metadata.Alter{Drop: drop})
	}
}
