// Package group coordinates consumer groups. Each group belongs to one partition
// of the offsets topic, whose leader is its coordinator, so groups replicate,
// fail over and drain as records do.
//
// The protocol's decisions are in internal/core. This package routes requests,
// reads and writes the log, and holds answers back until their records are
// committed. It checks no permissions.
package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"unicode/utf16"

	"github.com/ebb/ebb/broker/internal/group/internal/core"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

// Metadata is this node's member of the metadata quorum.
type Metadata interface {
	State() *cluster.State
	// Changed is closed when State next changes.
	Changed() <-chan struct{}
	Propose(context.Context, cluster.Command) (cluster.Result, error)
	// Sync returns once State holds all that was committed before the call.
	Sync(context.Context) error
}

// Config is what a Coordinator needs of its node.
type Config struct {
	Node     ids.Node
	Metadata Metadata
	Replicas *replication.Manager
	Logger   *slog.Logger
}

type (
	// Client is who sent a request: its client id, and the host that DescribeGroups shows.
	Client = core.Client
	// Summary is a group at a glance.
	Summary = core.Summary
	// Committed is the offset from which a group will go on reading a partition.
	Committed = core.Committed
)

// Coordinator serves the groups whose partitions this node leads.
type Coordinator struct {
	metadata Metadata
	shards   [cluster.OffsetsPartitions]*shard
	creating chan struct{} // held while the offsets topic is being created
}

// New returns a Coordinator, which answers once Run is called.
func New(cfg Config) *Coordinator {
	return newCoordinator(cfg, func(ctx context.Context, id ids.Partition) (journal, error) {
		p, err := cfg.Replicas.Leader(ctx, id, ids.NoEpoch)
		return partitionJournal{p}, err
	})
}

func newCoordinator(cfg Config, open func(context.Context, ids.Partition) (journal, error)) *Coordinator {
	c := &Coordinator{metadata: cfg.Metadata, creating: make(chan struct{}, 1)}
	logger := cmp.Or(cfg.Logger, slog.Default())
	for i := range c.shards {
		c.shards[i] = &shard{
			index: int32(i), node: cfg.Node, metadata: cfg.Metadata, open: open,
			logger: logger.With("partition", fmt.Sprintf("%s/%d", cluster.OffsetsTopic, i)),
			wake:   make(chan struct{}, 1), parked: map[core.Ticket]*call{},
		}
	}
	return c
}

// Run follows the leadership of the offsets topic until ctx ends.
func (c *Coordinator) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, s := range c.shards {
		wg.Go(func() { s.run(ctx) })
	}
	wg.Wait()
}

// Find returns the coordinator of a group. The first call in a cluster's life creates the offsets topic.
func (c *Coordinator) Find(ctx context.Context, group string) (ids.Node, error) {
	s := c.shardOf(group)
	if s.partition() == nil {
		if err := c.createTopic(ctx); err != nil {
			return ids.NoNode, fmt.Errorf("create %s: %w", cluster.OffsetsTopic, err)
		}
	}
	if p := s.partition(); p != nil && p.Leader != ids.NoNode {
		return p.Leader, nil
	}
	return ids.NoNode, fmt.Errorf("%s/%d has no leader", cluster.OffsetsTopic, s.index)
}

func (c *Coordinator) createTopic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	select {
	case c.creating <- struct{}{}:
		defer func() { <-c.creating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.metadata.State().Topic(cluster.OffsetsTopic) != nil {
		return nil
	}
	_, err := c.metadata.Propose(ctx, cluster.Command{
		CreateTopic: &cluster.CreateTopic{Name: cluster.OffsetsTopic, ID: ids.NewTopic()},
	})
	if refusal, ok := errors.AsType[*cluster.Error](err); ok && refusal.Kind == cluster.Exists {
		return nil
	}
	return err
}

// Groups summarises the groups that are coordinated here, by name. It never
// waits, so it can show a commit whose write is still under way.
func (c *Coordinator) Groups() []Summary {
	var groups []Summary
	for _, s := range c.shards {
		groups = append(groups, s.summaries()...)
	}
	slices.SortFunc(groups, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

// shardOf hashes as Kafka does, with Java's String.hashCode. It can never change.
func (c *Coordinator) shardOf(group string) *shard {
	var hash int32
	for _, unit := range utf16.Encode([]rune(group)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		hash = 0
	}
	return c.shards[max(hash, -hash)%cluster.OffsetsPartitions]
}

// world is the state machine's view of the cluster.
type world struct{ metadata Metadata }

func (w world) Topic(name string) (ids.Topic, int) {
	if t := w.metadata.State().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return ids.Topic{}, 0
}

func (world) Unique() string { return rand.Text() }
