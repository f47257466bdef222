package transactions

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
)

// This file has what operators ask of a coordinator, beyond Kafka's APIs.

// Unfinished describes the unfinished transactions in some partitions of the transactions topic. It fails unless this node leads them all.
func (c *Coordinator) Unfinished(ctx context.Context, partitions []ids.Partition) ([]Description, error) {
	var all []Description
	collect := func(m *txn.Machine, _ time.Time) *kerr.Error {
		for _, s := range m.Summaries(true) {
			all = append(all, describe(m, s.ID))
		}
		return nil
	}
	for _, id := range partitions {
		s := c.shards.At(id)
		if s == nil {
			return nil, kerr.NotCoordinator
		}
		refusal := shard.Ask(ctx, s, shard.AfterCommitOrStall, collect, func(err *kerr.Error) *kerr.Error { return err })()
		if refusal != nil {
			return nil, refusal
		}
	}
	return all, nil
}

// MayEnd reports whether an unfinished transaction's markers may end one that is open in one of its partitions.
func (d Description) MayEnd(o Open) bool {
	// The end of a producer's last epoch gives it a new id at once, while the markers go to the old one.
	mayBeRenewed := o.Epoch == txn.LastEpoch && d.State != kmsg.TransactionStateOngoing
	return d.Producer.ID == o.Producer || mayBeRenewed
}

// Fence aborts an id's transaction if that is open, and fences its producer, as a new producer would. If the transaction is decided,
// nothing changes. It waits a while for the markers, and returns the id as it is then.
func (c *Coordinator) Fence(ctx context.Context, id string, wait time.Duration) (_ Description, hasAborted bool) {
	var d Description
	var aborted bool
	until := time.Now().Add(wait)
	result := c.decide(ctx, id, func(m *txn.Machine, now time.Time, w txn.Wait) txn.Result {
		d = describe(m, id)
		if aborted || d.State != kmsg.TransactionStateOngoing {
			return txn.Result{}
		}
		aborted = true
		w.Until = until
		// An open transaction needs no spare id: Init decides the abort, and holds the request until the markers are written.
		held := m.Init(now, w, txn.Init{ID: id, Producer: txn.Nobody, Timeout: d.Timeout}).Held
		d = describe(m, id)
		return txn.Result{Held: held}
	})
	if result.Err != nil {
		return Description{Err: result.Err}, false
	}
	if aborted {
		c.cfg.Logger.Info("an operator has fenced a producer", "transactional_id", id)
	}
	return d, aborted
}
