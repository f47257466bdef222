package transactions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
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
	_, open, err := c.Producers(ctx, id)
	i := slices.IndexFunc(open, func(o logstate.Open) bool { return o.Producer == producer.ID })
	switch {
	case err != nil || i < 0:
		return err
	case open[i].Epoch != producer.Epoch:
		return fmt.Errorf("%w: the open transaction of producer %d is of epoch %d", logstate.ErrStaleProducer, producer.ID, open[i].Epoch)
	}
	return c.mark(ctx, time.Now(), id, record.Marker{Producer: producer.ID, Epoch: producer.Epoch})()
}

// ofOffsets makes a partition's error of a refusal by the groups' coordinator.
func ofOffsets(refusal *kerr.Error) error {
	if refusal == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", replication.ErrNotLeader, refusal.Message)
}
