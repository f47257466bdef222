package transactions

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

const (
	// markWithin is how long a leader waits for its partitions before it says which are not marked yet.
	markWithin = 2 * time.Second
	// callWithin is the same for the coordinator, whose call may get no answer.
	callWithin = 2 * markWithin
)

// markRequest asks a leader for a marker in each of some partitions. To repeat it is safe, however late it comes.
type markRequest struct {
	Marker     record.Marker   `json:"marker"`
	Partitions []ids.Partition `json:"partitions"`
}

// The answer lists the partitions in which the marker is not known to be committed.
const askMark peer.Method[markRequest, []ids.Partition] = "mark-transaction"

// dispatch starts on the machine's orders. It is called under its shard's lock.
func (c *Coordinator) dispatch(tenure context.Context, m *txn.Machine) {
	for _, order := range m.Orders() {
		passage := c.gate.approach()
		c.sending.Go(func() {
			marked := passage.await(tenure) && c.carryOut(tenure, order)
			passage.end(marked)
		})
	}
}

// carryOut tries until every partition has the marker, and reports whether they do. If the tenure ends first, the next one begins again.
func (c *Coordinator) carryOut(tenure context.Context, order txn.Order) bool {
	if order.Imposed != "" {
		c.cfg.Logger.Info("aborting a transaction", "transactional_id", order.ID, "producer", order.Marker.Producer, "cause", order.Imposed)
	}
	pause := newBackoff(c.cfg.Metadata)
	left := c.send(tenure, order.Marker, order.Partitions)
	for len(left) > 0 {
		pause.wait(tenure)
		if tenure.Err() != nil {
			return false
		}
		left = c.send(tenure, order.Marker, c.withoutDeleted(tenure, left))
	}
	marked := func(m *txn.Machine, now time.Time) *kerr.Error {
		m.Marked(now, order)
		return nil
	}
	// A refusal means that the tenure is over, so nothing waits for the answer.
	shard.Ask(tenure, c.shards.Of(order.ID), shard.AtOnce, marked, func(err *kerr.Error) *kerr.Error { return err })
	return true
}

// send asks all leaders side by side, and returns the partitions that are left.
func (c *Coordinator) send(ctx context.Context, marker record.Marker, partitions []ids.Partition) (left []ids.Partition) {
	ctx, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	byLeader := map[ids.Node][]ids.Partition{}
	for _, id := range partitions {
		leader := c.leaderOf(id)
		byLeader[leader] = append(byLeader[leader], id)
	}
	left = byLeader[ids.NoNode]
	delete(byLeader, ids.NoNode)
	var calls sync.WaitGroup
	var mu sync.Mutex
	for leader, led := range byLeader {
		calls.Go(func() {
			unmarked, err := callInTurn(ctx, &c.marking, c.cfg.Transport, askMark, leader, markRequest{Marker: marker, Partitions: led})
			if err != nil {
				unmarked = led
			}
			mu.Lock()
			defer mu.Unlock()
			left = append(left, unmarked...)
		})
	}
	calls.Wait()
	return left
}

// withoutDeleted drops the partitions that no longer exist. Their leader may have known of
// them before this node does, so only metadata that is up to date can tell.
func (c *Coordinator) withoutDeleted(ctx context.Context, partitions []ids.Partition) []ids.Partition {
	unknown := func(id ids.Partition) bool {
		_, p := c.cfg.Metadata.State().Partition(id)
		return p == nil
	}
	if !slices.ContainsFunc(partitions, unknown) {
		return partitions
	}
	ctx, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	if err := c.cfg.Metadata.Sync(ctx); err != nil {
		return partitions
	}
	return slices.DeleteFunc(slices.Clone(partitions), unknown)
}

// serveMark appends all the markers before it waits for any, so that they share their syncs.
func (c *Coordinator) serveMark(ctx context.Context, req markRequest) (unmarked []ids.Partition, _ error) {
	ctx, cancel := context.WithTimeout(ctx, markWithin)
	defer cancel()
	arrived := time.Now()
	wait := shard.Gather(req.Partitions, func(id ids.Partition) func() error { return c.mark(ctx, arrived, id, req.Marker) })
	for i, err := range wait() {
		// A partition that has seen a later epoch of the producer has nothing open of this one. Nor has one that is being restored.
		needless := errors.Is(err, logstate.ErrStaleProducer) || errors.Is(err, replication.ErrRestoring)
		if err != nil && !needless {
			unmarked = append(unmarked, req.Partitions[i])
		}
	}
	return unmarked, nil
}

// mark writes a marker to a partition that this node leads. It returns a function that waits until that is committed.
func (c *Coordinator) mark(ctx context.Context, arrived time.Time, id ids.Partition, marker record.Marker) func() error {
	if c.cfg.Groups.Holds(id) {
		wait := c.cfg.Groups.Mark(ctx, id, marker)
		return func() error { return ofOffsets(wait()) }
	}
	writer, err := c.cfg.Replicas.Writer(ctx, arrived, id)
	if err != nil {
		return func() error { return err }
	}
	write, err := writer.Produce(ctx, replication.Produced{Batch: marker.Batch(c.cfg.Clock.Stamp().UnixMilli()), AcksAll: true})
	if err != nil {
		return func() error { return err }
	}
	return func() error { return write.Wait(ctx) }
}
