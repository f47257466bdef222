package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
	"github.com/ebb/ebb/storage"
)

// cleanEvery is how often retention and compaction look for work.
const cleanEvery = 2 * time.Second

// cleaner applies retention and compaction to the logs on this node's disk.
type cleaner struct {
	cfg      Config
	replicas tier.Replicas
	shared   *tier.Access
	archiver *tier.Archiver
}

// retain applies retention where this node leads. Followers take the log start
// from their leader. What is in the shared store, each replica drops from its disk by itself.
func (c *cleaner) retain(ctx context.Context) {
	var rounds protocol.Rounds
	await.Every(ctx, cleanEvery, func() {
		if !c.isDue(&rounds) {
			return
		}
		storeWorks := !c.shared.Down()
		if !storeWorks {
			rounds.Again()
		}
		for r, log := range c.replicas.All() {
			c.retainOne(ctx, r, log, storeWorks)
		}
	})
}

// isDue goes by the time against which ages are held, which also jumps when the clock comes to be trusted.
func (c *cleaner) isDue(rounds *protocol.Rounds) bool {
	return rounds.DueAt(c.replicas.Lull(), c.cfg.Clock.Reached(clock.Probation))
}

func (c *cleaner) retainOne(ctx context.Context, r *protocol.Replica, log *storage.Log, storeWorks bool) {
	status := r.Status()
	p, config := status.Partition, status.Config
	tenure, err := r.Lead(ids.NoEpoch)
	leads := err == nil
	onlyOnDisks := !config.Remote && len(p.Objects()) == 0
	if leads && onlyOnDisks {
		c.retainWithoutStore(ctx, tenure, log, status)
	}
	// Only a copy that is known to agree with the uploads may drop records on their account. Any other may be a fork.
	unchecked := leads && tenure.AwaitsStore()
	agrees := p.ISR.Has(c.cfg.Process.Node) && !status.Forked && !unchecked
	if p.Remote == nil || !agrees {
		return
	}
	start := p.Remote.Start
	if config.Remote && storeWorks {
		expired := c.expired(log, config.LocalRetention, config.LocalRetentionBytes)
		start = max(start, min(p.Uploaded(), expired))
	}
	log.SetStart(start)
}

func (c *cleaner) expired(log *storage.Log, maxAge time.Duration, maxBytes int64) ids.Offset {
	return log.Expired(c.cfg.Clock.Reached(maxAge), maxAge, maxBytes)
}

// retainWithoutStore is for a log that is only on the disks. If it has left the
// shared store, which may be gone by now, its start stays in the metadata.
func (c *cleaner) retainWithoutStore(ctx context.Context, tenure *protocol.Tenure, log *storage.Log, status protocol.Status) {
	p, config := status.Partition, status.Config
	if err := tenure.Restore(logstate.Checkpoint{Start: p.Uploaded()}); err != nil {
		return
	}
	tenure.Checked()
	if !config.Delete {
		return
	}
	start := c.expired(log, config.Retention, config.RetentionBytes)
	if p.Remote == nil {
		_, _ = tenure.Trim(start) // If this leader cannot, the next one will.
		return
	}
	gapMayBeInStore := log.Bounds().Start > p.Uploaded() && c.replicas.State().Settings.Store.URL != ""
	if start > p.Remote.Start && !gapMayBeInStore {
		expiry := metadata.Archive{Start: start, Was: p.Uploaded(), Expiry: true}
		_ = c.archiver.Commit(ctx, tenure, p.ID, expiry) // The next round tries again.
	}
}

// compact runs on every replica by itself, one log at a time.
func (c *cleaner) compact(ctx context.Context) {
	var rounds protocol.Rounds
	await.Every(ctx, cleanEvery, func() {
		if !c.isDue(&rounds) {
			return
		}
		for r, log := range c.replicas.All() {
			status := r.Status()
			if !status.Config.Compact || status.Damaged {
				continue
			}
			err := log.Compact(ctx, c.compactOptions(status))
			interrupted := ctx.Err() != nil || errors.Is(err, storage.ErrClosed)
			if err != nil && !interrupted {
				rounds.Again()
				c.cfg.Logger.Warn("cannot compact", "partition", c.replicas.State().Name(r.ID()), "error", err)
			}
		}
	})
}

func (c *cleaner) compactOptions(status protocol.Status) storage.CompactOptions {
	config := status.Config
	options := storage.CompactOptions{
		Now:             c.cfg.Clock.Stamp(),
		Reached:         c.cfg.Clock.Reached,
		TombstoneFloor:  status.TombstoneFloor,
		DeleteRetention: config.DeleteRetention,
		MinLag:          config.MinCompactionLag,
		MinDirtyRatio:   config.MinDirtyRatio,
	}
	if config.MaxCompactionLag != metadata.Forever {
		options.MaxLag = config.MaxCompactionLag
	}
	return options
}
