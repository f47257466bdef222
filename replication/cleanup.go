package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// cleanEvery is how often retention and compaction look for work.
const cleanEvery = 2 * time.Second

// retain applies retention where this node leads; followers take the log start
// from it. What is in the shared store, each replica drops from its disk by itself.
func (m *Manager) retain(ctx context.Context) {
	every(ctx, cleanEvery, func() {
		storeWorks := !m.storeDown()
		for _, r := range m.set.All() {
			m.retainOne(ctx, r, storeWorks)
		}
		m.reportAside()
	})
}

func (m *Manager) retainOne(ctx context.Context, r *protocol.Replica, storeWorks bool) {
	status, log := r.Status(), logOf(r.Log())
	p, c := status.Partition, status.Config
	tenure, err := r.Lead(ids.NoEpoch)
	leads := err == nil
	if leads && !c.Remote && len(p.Objects()) == 0 {
		m.retainWithoutStore(ctx, tenure, status)
	}
	// Only a copy that is known to agree with the uploads may drop records on their account. Any other may be a fork.
	agrees := p.ISR.Has(m.cfg.Process.Node) && !status.Forked && (!leads || !tenure.AwaitsStore())
	if p.Remote == nil || !agrees {
		return
	}
	start := p.Remote.Start
	if c.Remote && storeWorks {
		start = max(start, min(p.Uploaded(), m.expired(log, c.LocalRetention, c.LocalRetentionBytes)))
	}
	log.SetStart(start)
}

func (m *Manager) expired(log *storage.Log, maxAge time.Duration, maxBytes int64) ids.Offset {
	return log.Expired(m.cfg.Clock.Reached(maxAge), maxAge, maxBytes)
}

// retainWithoutStore is for a log that is only on the disks. If it has left the
// shared store, which may be gone by now, its start stays in the metadata.
func (m *Manager) retainWithoutStore(ctx context.Context, tenure *protocol.Tenure, status protocol.Status) {
	p, c, log := status.Partition, status.Config, logOf(tenure.Log())
	if tenure.Restore(logstate.Checkpoint{Start: p.Uploaded()}) != nil {
		return
	}
	tenure.Checked()
	if !c.Delete {
		return
	}
	start := m.expired(log, c.Retention, c.RetentionBytes)
	if p.Remote == nil {
		_, _ = tenure.Trim(start) // the next leader will, if this one cannot
		return
	}
	gapMayBeInStore := log.Bounds().Start > p.Uploaded() && m.set.State().Settings.Store.URL != ""
	if start > p.Remote.Start && !gapMayBeInStore {
		_ = m.archive(ctx, tenure, p.ID, metadata.Archive{Start: start, Was: p.Uploaded(), Expiry: true}) // the next round tries again
	}
}

// compact runs on every replica by itself, one log at a time.
func (m *Manager) compact(ctx context.Context) {
	every(ctx, cleanEvery, func() {
		for _, r := range m.set.All() {
			status := r.Status()
			c := status.Config
			if !c.Compact || status.Damaged {
				continue
			}
			options := storage.CompactOptions{
				Now: m.cfg.Clock.Stamp(), Reached: m.cfg.Clock.Reached, TombstoneFloor: status.TombstoneFloor, DeleteRetention: c.DeleteRetention,
				MinLag: c.MinCompactionLag, MinDirtyRatio: c.MinDirtyRatio,
			}
			if c.MaxCompactionLag != metadata.Forever {
				options.MaxLag = c.MaxCompactionLag
			}
			if err := logOf(r.Log()).Compact(ctx, options); err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrClosed) {
				m.cfg.Logger.Warn("cannot compact", "partition", m.set.State().Name(r.ID()), "error", err)
			}
		}
	})
}
