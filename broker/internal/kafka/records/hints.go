package records

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// hints tells clients where partitions have gone, which saves them a Metadata
// request and their back-off.
type hints struct {
	self  ids.Node
	state *metadata.State
	// listener is the one that the client has come through.
	listener string
	// brokers are those that leader has named.
	brokers []lookup.Broker
}

func (ps *Partitions) hints(listener string) hints {
	return hints{self: ps.node, state: ps.metadata.State(), listener: listener}
}

// leader returns whom to name with an error code, or -1 twice.
func (h *hints) leader(code int16, id ids.Partition) (node, epoch int32) {
	if code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return -1, -1
	}
	t, p := h.state.Partition(id)
	if p == nil || p.Leader == ids.NoNode {
		return -1, -1
	}
	// Clients follow a hint at once, so one that points back here would have them spin.
	if p.Leader == h.self && code == kerr.NotLeaderForPartition.Code {
		return -1, -1
	}
	leader, listens := lookup.BrokerOf(h.state.Node(p.Leader), h.listener)
	if !listens {
		return -1, -1
	}
	if !slices.ContainsFunc(h.brokers, func(b lookup.Broker) bool { return b.ID == int32(p.Leader) }) {
		h.brokers = append(h.brokers, leader)
	}
	return int32(p.Leader), lookup.ShiftOf(t).Shown(p.Epoch)
}
