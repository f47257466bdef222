package transactions

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// watchEvery is how often the oldest open transaction is looked for. Heartbeats come too often, and must wait for no shard.
const watchEvery = time.Second

// Oldest returns the transaction that has been open longest in the partitions that this node leads, or the zero one.
func (c *Coordinator) Oldest() heartbeat.Transaction {
	oldest := c.oldest.Load()
	if oldest == nil {
		return heartbeat.Transaction{}
	}
	return heartbeat.Transaction{Partition: oldest.Partition, Producer: oldest.Producer, Age: c.Age(time.UnixMilli(oldest.Began))}
}

// Age is the time since a stamp, which another node's clock may have put in the future.
func (c *Coordinator) Age(stamp time.Time) time.Duration {
	return max(c.cfg.Clock.Stamp().Sub(stamp), 0)
}

// pending is what a partition of the offsets topic had open when its high watermark was at some offset.
type pending struct {
	committed ids.Offset
	open      []logstate.Open
}

// watch keeps Oldest up to date until ctx ends.
func (c *Coordinator) watch(ctx context.Context) {
	var offsets map[ids.Partition]pending
	for await.Pause(ctx, watchEvery) {
		var oldest *Open
		consider := func(id ids.Partition, open []logstate.Open) {
			for _, o := range open {
				if oldest == nil || o.Began < oldest.Began {
					oldest = &Open{Partition: id, Open: o}
				}
			}
		}
		for _, id := range c.led(c.cfg.Replicas.Transacting()) {
			if _, log := c.cfg.Replicas.Replica(id); log != nil {
				consider(id, log.OpenTransactions())
			}
		}
		offsets = c.refresh(ctx, offsets)
		for id, p := range offsets {
			consider(id, p.open)
		}
		c.oldest.Store(oldest)
	}
}

// refresh asks only the partitions that were written to since the last time. A question renews the lease, which an idle node must not.
func (c *Coordinator) refresh(ctx context.Context, last map[ids.Partition]pending) map[ids.Partition]pending {
	if c.cfg.Metadata.State().Topic(metadata.TransactionsTopic) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, watchEvery)
	defer cancel()
	next := map[ids.Partition]pending{}
	for _, id := range c.led(c.offsetsPartitions()) {
		_, log := c.cfg.Replicas.Replica(id)
		if log == nil {
			continue
		}
		next[id] = last[id]
		committed := log.Bounds().Committed
		if committed == last[id].committed {
			continue
		}
		open, refusal := c.cfg.Groups.Pending(ctx, id)
		if refusal == nil {
			next[id] = pending{committed: committed, open: open}
		}
	}
	return next
}
