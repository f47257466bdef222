package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/protocol"
)

// FollowerReader returns the reader of a partition that this node follows, for a request that names an epoch or NoEpoch.
// Its high watermark may trail the leader's, so it is only for Fetch. Any error is an ErrNotLeader.
//
// A follower that is out of touch with its leader or the quorum is waited for, until ctx ends.
func (m *Manager) FollowerReader(ctx context.Context, arrived time.Time, id ids.Partition, epoch ids.Epoch) (*Reader, error) {
	r, log := m.Replica(id)
	if r == nil {
		return nil, ErrNotLeader
	}
	for {
		m.lease.awaitQuorum(ctx, arrived, protocol.FollowFor) // Follow draws the consequence.
		following, err := r.Follow(epoch, arrived)
		if err == nil {
			return &Reader{replica: r, log: log, horizon: following, shared: m.shared, crowd: &m.crowd}, nil
		}
		if !errors.Is(err, protocol.ErrOutOfTouch) || !await.Pause(ctx, reconsider) {
			return nil, err
		}
	}
}
