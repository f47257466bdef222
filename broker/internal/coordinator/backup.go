package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/internal/ids"
)

// SaveOffsets returns the committed offsets in a partition of the offsets topic that this node leads.
func (c *Coordinator) SaveOffsets(ctx context.Context, id ids.Partition) ([]group.Saved, error) {
	var saved []group.Saved
	err := c.settle(ctx, id, func(m *group.Machine, _ time.Time) *kerr.Error {
		saved = m.Save()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return saved, nil
}

// RestoreOffsets commits the offsets of groups that belong to such a partition.
func (c *Coordinator) RestoreOffsets(ctx context.Context, id ids.Partition, saved []group.Saved) error {
	return c.settle(ctx, id, func(m *group.Machine, _ time.Time) *kerr.Error { return m.Restore(saved) })
}

// settle returns once all that a machine has done, up to and with apply, is committed.
func (c *Coordinator) settle(ctx context.Context, id ids.Partition, apply func(*group.Machine, time.Time) *kerr.Error) error {
	s := c.shards.At(id)
	if s == nil {
		return fmt.Errorf("the offsets topic: %w", kerr.NotCoordinator)
	}
	if refusal := shard.Ask(ctx, s, shard.AfterCommit, apply, func(err *kerr.Error) *kerr.Error { return err })(); refusal != nil {
		return fmt.Errorf("%s: %w", s.Name(), refusal)
	}
	return nil
}
