// Package records serves the APIs that write, read and trim partitions. It reaches
// logs only through replication's readers and writers.
package records

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fetchsession"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

const (
	// maxPartitionsPerRequest bounds one Produce or Fetch, to ten times what a node is built to hold.
	maxPartitionsPerRequest = 100_000

	// maxHold is how long a request waits for a leadership that is changing hands, before the client is sent to look again.
	maxHold = 2 * time.Second
	// maxHoldOfOthers is the same while the answers for other partitions wait behind it. Most handovers take a few milliseconds.
	maxHoldOfOthers = 100 * time.Millisecond

	// maxConcurrentLoads is how many partitions of one request are read from the shared store at once.
	maxConcurrentLoads = 32
	// maxLoadingBytes bounds what all requests are loading, so that a slow store leaves memory for the logs' tails.
	maxLoadingBytes = 64 << 20
)

// forwarder is what the handlers need of a forward.Forwarder.
type forwarder interface {
	Since(ids.Partition) (time.Time, bool)
	Send(ctx context.Context, patience time.Duration, id ids.Partition, kind forward.Kind, request []byte) ([]byte, error)
}

// Partitions is how all of this package's handlers reach the node's partitions.
type Partitions struct {
	node      ids.Node
	metadata  *fresh.Metadata
	replicas  *replication.Manager
	forwarder forwarder
	codes     *codes.Reporter

	stalls   stalls
	sessions *fetchsession.Table
	nearby   nearbyReads
	// loading has a unit for each byte that is being read from the shared store.
	loading *semaphore.Weighted
	// expired is a context that has ended, for calls that must not wait.
	expired context.Context
}

// NewPartitions returns what the handlers of one node share.
func NewPartitions(node ids.Node, m *fresh.Metadata, replicas *replication.Manager, f forwarder, reporter *codes.Reporter) *Partitions {
	expired, expire := context.WithCancel(context.Background())
	expire()
	return &Partitions{
		node:      node,
		metadata:  m,
		replicas:  replicas,
		forwarder: f,
		codes:     reporter,
		sessions:  fetchsession.NewTable(fetchsession.DefaultLimits()),
		loading:   semaphore.NewWeighted(maxLoadingBytes),
		expired:   expired,
	}
}

func tooManyPartitions(key kmsg.Key) error {
	return fmt.Errorf("%w: a %s request may name %d partitions at most", conn.ErrProtocol, key.Name(), maxPartitionsPerRequest)
}

// topicNameOrID is the shape of a topic in Produce and Fetch.
func topicNameOrID() shape.Shape {
	return shape.Both(shape.Until(firstWithTopicIDs-1, shape.Text), shape.Since(firstWithTopicIDs, shape.UUID))
}

const firstWithTopicIDs = lookup.FirstWithTopicIDs
