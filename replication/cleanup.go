package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/history"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/replica"
	"github.com/ebb/ebb/storage"
)

// cleanEvery is how often retention and compaction look for work.
const cleanEvery = 2 * time.Second

// retain applies retention where this node leads; followers take the log start
// from it. What is in the shared store, each replica drops from its disk by itself.
func (m *Manager) retain(ctx context.Context) {
	every(ctx, cleanEvery, func() {
		now, storeWorks := time.Now(), !m.storeDown()
		for _, r := range m.set.All() {
			status, log := r.Status(), logOf(r.Log())
			p, c := status.Partition, status.Config
			switch tenure, err := r.Lead(ids.NoEpoch); {
			case p.Remote != nil && c.Remote && storeWorks:
				log.SetStart(max(p.Remote.Start, min(p.Uploaded(), log.Expired(now, c.LocalRetention, c.LocalRetentionBytes))))
			case p.Remote != nil:
				log.SetStart(p.Remote.Start)
				if err == nil && !c.Remote && len(p.Remote.Objects) == 0 {
					m.retainWithoutStore(ctx, tenure, status)
				}
			case err == nil && c.Delete && !c.Remote:
				_, _ = tenure.Trim(log.Expired(now, c.Retention, c.RetentionBytes)) // the next leader will, if this one cannot
			}
		}
	})
}

// retainWithoutStore is for a log that has left the shared store, which may be
// gone by now. Its start stays in the metadata.
func (m *Manager) retainWithoutStore(ctx context.Context, tenure *replica.Tenure, status replica.Status) {
	p, c := status.Partition, status.Config
	tenure.Restore(history.Checkpoint{Start: p.Uploaded()})
	if start := logOf(tenure.Log()).Expired(time.Now(), c.Retention, c.RetentionBytes); c.Delete && start > p.Remote.Start {
		_ = m.archive(ctx, tenure, p.ID, cluster.Archive{Start: start, Was: p.Uploaded(), Expiry: true}) // the next round tries again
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
				Now: time.Now(), TombstoneFloor: status.TombstoneFloor, DeleteRetention: c.DeleteRetention,
				MinLag: c.MinCompactionLag, MinDirtyRatio: c.MinDirtyRatio,
			}
			if c.MaxCompactionLag != cluster.Forever {
				options.MaxLag = c.MaxCompactionLag
			}
			if err := logOf(r.Log()).Compact(ctx, options); err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrClosed) {
				m.cfg.Logger.Warn("cannot compact", "partition", m.set.State().Name(r.ID()), "error", err)
			}
		}
	})
}
