package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

// firstToAddItsGroup is the version of TxnOffsetCommit that needs no AddOffsetsToTxn before it.
const firstToAddItsGroup = 5

// commitPending takes offsets only from a transaction whose coordinator will send a marker here, and has not done so yet.
func (c *Coordinator) commitPending(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	s := c.shards.Of(req.Group)
	refuse := func(err *kerr.Error) kmsg.Response { return Refusal(req, err) }
	guard, err := shard.Read(ctx, s, func(m *group.Machine) shard.Reading[group.Guard] {
		return shard.Reading[group.Guard]{Stored: m.Guard(time.Now())}
	})()
	if err != nil {
		return refuse(err)
	}
	admitted, err := c.admit(ctx, txn.Admit{
		ID:         req.TransactionalID,
		Producer:   txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []ids.Partition{s.ID()},
		Add:        req.Version >= firstToAddItsGroup,
	})
	if err != nil {
		return refuse(err)
	}
	commit := func(m *group.Machine, now time.Time) kmsg.Response { return m.CommitPending(now, req, guard, admitted) }
	return shard.Ask(ctx, s, shard.AfterCommit, commit, refuse)()
}

// Holds reports whether a partition is one of the offsets topic.
func (c *Coordinator) Holds(id ids.Partition) bool { return c.shards.At(id) != nil }

// Mark gives a marker to a partition that Holds. It returns a function that waits until its effect is committed.
func (c *Coordinator) Mark(ctx context.Context, id ids.Partition, marker record.Marker) func() *kerr.Error {
	mark := func(m *group.Machine, now time.Time) *kerr.Error {
		m.Mark(now, marker)
		return nil
	}
	return shard.Ask(ctx, c.shards.At(id), shard.AfterCommit, mark, func(err *kerr.Error) *kerr.Error { return err })
}

// Pending lists the transactions that have offsets pending in a partition that Holds.
func (c *Coordinator) Pending(ctx context.Context, id ids.Partition) ([]logstate.Open, *kerr.Error) {
	return shard.Read(ctx, c.shards.At(id), func(m *group.Machine) shard.Reading[[]logstate.Open] {
		return shard.Reading[[]logstate.Open]{Stored: m.Pending()}
	})()
}
