package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage"
)

// cleanEvery is how often retention and compaction look for work.
const cleanEvery = 2 * time.Second

// retain applies retention where this node leads. Followers take the log start from it.
func (m *Manager) retain(ctx context.Context) {
	every(ctx, cleanEvery, func() {
		now := time.Now()
		for _, r := range m.set.All() {
			tenure, err := r.Lead(ids.NoEpoch)
			if err != nil {
				continue
			}
			if c := r.Status().Config; c.Delete {
				_, _ = tenure.Trim(logOf(r.Log()).Expired(now, c.Retention, c.RetentionBytes)) // the next leader will, if this one cannot
			}
		}
	})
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
