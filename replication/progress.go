package replication

import (
	"context"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

const askProgress peer.Method[[]ids.Partition, protocol.Progress] = "progress"

// ProgressOf asks another node how far it has come with its copies of some partitions.
func (m *Manager) ProgressOf(ctx context.Context, node ids.Node, partitions []ids.Partition) (protocol.Progress, error) {
	return askProgress.Call(ctx, m.cfg.Transport, node, partitions)
}

func (m *Manager) tellProgress(_ context.Context, partitions []ids.Partition) (protocol.Progress, error) {
	return m.set.Progress(partitions), nil
}
