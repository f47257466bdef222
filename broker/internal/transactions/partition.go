package transactions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// This file shows operators what a partition knows of transactions, which after an accepted loss may be more than any coordinator does.

// Producers returns those of a partition that this node leads, and its open transactions.
// In the offsets topic those are the transactions that have offsets pending.
func (c *Coordinator) Producers(ctx context.Context, id ids.Partition) ([]logstate.Producer, []logstate.Open, error) {
	if c.cfg.Groups.Holds(id) {
		open, refusal := c.cfg.Groups.Pending(ctx, id)
		return nil, open, ofOffsets(refusal)
	}
	reader, err := c.cfg.Replicas.Reader(ctx, time.Now(), id, ids.NoEpoch)
	if err != nil {
		return nil, nil, err
	}
	return reader.Producers()
}

// Abort ends a producer's open transaction in one partition that this node leads, if it has one. Its coordinator is not told.
func (c *Coordinator) Abort(ctx context.Context, id ids.Partition, producer txn.Producer) error {
	open, err := c.openIn(ctx, id)
	i := slices.IndexFunc(open, func(o logstate.Open) bool { return o.Producer == producer.ID })
	switch {
	case err != nil || i < 0:
		return err
	case open[i].Epoch != producer.Epoch:
		return fmt.Errorf("%w: the open transaction of producer %d is of epoch %d", logstate.ErrStaleProducer, producer.ID, open[i].Epoch)
	}
	return c.abortIn(ctx, id, open[i])()
}

// abortIn writes an operator's marker. It returns a function that waits until that is committed.
func (c *Coordinator) abortIn(ctx context.Context, id ids.Partition, o logstate.Open) func() error {
	c.cfg.Logger.Info("an operator aborts a transaction in one partition", "partition", c.cfg.Metadata.State().Name(id), "producer", o.Producer)
	return c.mark(ctx, time.Now(), id, record.Marker{Producer: o.Producer, Epoch: o.Epoch})
}

// Open is a transaction that is open in one partition.
type Open struct {
	Partition ids.Partition
	logstate.Open
}

// OpenHere lists the transactions that are open in the partitions that this node leads. It fails if one of those cannot say.
func (c *Coordinator) OpenHere(ctx context.Context) ([]Open, error) {
	var all []Open
	for _, id := range c.led(slices.Concat(c.cfg.Replicas.Transacting(), c.offsetsPartitions())) {
		open, err := c.openIn(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, o := range open {
			all = append(all, Open{Partition: id, Open: o})
		}
	}
	return all, nil
}

// AbortOpen is Abort for transactions that OpenHere has listed. It leaves a later one of the same producer alone.
func (c *Coordinator) AbortOpen(ctx context.Context, listed []Open) error {
	wait := shard.Gather(listed, func(o Open) func() error {
		open, err := c.openIn(ctx, o.Partition)
		if err != nil || !slices.Contains(open, o.Open) {
			return func() error { return err }
		}
		return c.abortIn(ctx, o.Partition, o.Open)
	})
	return errors.Join(wait()...)
}

func (c *Coordinator) openIn(ctx context.Context, id ids.Partition) ([]logstate.Open, error) {
	if c.cfg.Groups.Holds(id) {
		open, refusal := c.cfg.Groups.Pending(ctx, id)
		return open, ofOffsets(refusal)
	}
	reader, err := c.cfg.Replicas.Reader(ctx, time.Now(), id, ids.NoEpoch)
	if err != nil {
		return nil, err
	}
	return reader.OpenTransactions()
}

// led keeps the partitions that this node leads. Any other copy may be behind, and have a transaction open that has long ended.
func (c *Coordinator) led(partitions []ids.Partition) []ids.Partition {
	return slices.DeleteFunc(partitions, func(id ids.Partition) bool { return c.leaderOf(id) != c.cfg.Node })
}

func (c *Coordinator) offsetsPartitions() []ids.Partition {
	var partitions []ids.Partition
	if t := c.cfg.Metadata.State().Topic(metadata.OffsetsTopic); t != nil {
		for _, p := range t.Partitions {
			partitions = append(partitions, p.ID)
		}
	}
	return partitions
}

// ofOffsets makes a partition's error of a refusal by the groups' coordinator.
func ofOffsets(refusal *kerr.Error) error {
	if refusal == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", replication.ErrNotLeader, refusal.Message)
}
