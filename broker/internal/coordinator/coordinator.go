// Package coordinator coordinates consumer groups. Each group belongs to one partition
// of the offsets topic, whose leader is its coordinator, so groups replicate,
// fail over and drain as records do.
//
// The protocol's decisions are in internal/core. This package routes requests,
// reads and writes the log, and holds answers back until their records are
// committed or the leadership is confirmed. It checks no permissions.
package coordinator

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
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
)

// Metadata is this node's member of the metadata quorum.
type Metadata interface {
	State() *metadata.State
	// Changed is closed when State next changes.
	Changed() <-chan struct{}
	Propose(context.Context, metadata.Command) (metadata.Result, error)
	// Sync returns once State holds all that was committed before the call.
	Sync(context.Context) error
}

// Clock is the time that the cluster agrees on, as package clock keeps it.
type Clock interface {
	Stamp() time.Time
	Reached(age time.Duration) time.Time
}

// Config is what a Coordinator needs of its node.
type Config struct {
	Node     ids.Node
	Metadata Metadata
	Replicas *replication.Manager
	Clock    Clock
	Notices  *problem.Notices
	// Fail stops the node, after a panic that may have left groups half changed.
	Fail   func(error)
	Logger *slog.Logger
}

type (
	// Client is who sent a request: its client id, and the host that DescribeGroups shows.
	Client = group.Client
	// Summary is a group at a glance.
	Summary = group.Summary
)

// Coordinator serves the groups whose partitions this node leads.
type Coordinator struct {
	metadata Metadata
	shards   [metadata.OffsetsPartitions]*shard
	creating chan struct{} // held while the offsets topic is being created
}

// New returns a Coordinator, which answers once Run is called.
func New(cfg Config) *Coordinator {
	return newCoordinator(cfg, func(ctx context.Context, id ids.Partition) (journal, error) {
		p, err := cfg.Replicas.Writer(ctx, time.Now(), id)
		return partitionJournal{p}, err
	})
}

func newCoordinator(cfg Config, open func(context.Context, ids.Partition) (journal, error)) *Coordinator {
	c := &Coordinator{metadata: cfg.Metadata, creating: make(chan struct{}, 1)}
	logger := cmp.Or(cfg.Logger, slog.Default())
	for i := range c.shards {
		c.shards[i] = &shard{
			index: int32(i), node: cfg.Node, metadata: cfg.Metadata, open: open,
			clock: cfg.Clock, notices: cfg.Notices, fail: cfg.Fail,
			logger: logger.With("partition", fmt.Sprintf("%s/%d", metadata.OffsetsTopic, i)),
			wake:   make(chan struct{}, 1), parked: map[group.Ticket]*call{},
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
			return ids.NoNode, fmt.Errorf("create %s: %w", metadata.OffsetsTopic, err)
		}
	}
	if p := s.partition(); p != nil && p.Leader != ids.NoNode {
		return p.Leader, nil
	}
	return ids.NoNode, fmt.Errorf("%s has no leader", s.name())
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
	if c.metadata.State().Topic(metadata.OffsetsTopic) != nil {
		return nil
	}
	_, err := c.metadata.Propose(ctx, metadata.Command{
		CreateTopic: &metadata.CreateTopic{Name: metadata.OffsetsTopic, ID: ids.NewTopic()},
	})
	if refusal, ok := errors.AsType[*metadata.Error](err); ok && refusal.Kind == metadata.Exists {
		return nil
	}
	return err
}

// Groups summarises the groups that are coordinated here, by name. With an error
// it leaves out those of a partition that is not loaded, or may have moved on.
func (c *Coordinator) Groups(ctx context.Context) ([]Summary, error) {
	type part struct {
		groups []Summary
		err    error
	}
	wait := gather(c.led(), func(s *shard) func() part {
		return ask(ctx, s, atOnce,
			func(m *group.Machine, _ time.Time) part { return part{groups: m.Summaries()} },
			func(err *kerr.Error) part { return part{err: fmt.Errorf("%s: %w", s.name(), err)} })
	})
	var groups []Summary
	var missing error
	for _, p := range wait() {
		groups = append(groups, p.groups...)
		missing = errors.Join(missing, p.err)
	}
	slices.SortFunc(groups, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return groups, missing
}

func (c *Coordinator) led() []*shard {
	return slices.DeleteFunc(slices.Clone(c.shards[:]), func(s *shard) bool { return !s.leads() })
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
	return c.shards[max(hash, -hash)%metadata.OffsetsPartitions]
}

// world is the state machine's view of the cluster.
type world struct {
	Clock
	metadata Metadata
}

func (w world) Deleted(id ids.Topic) bool { return slices.Contains(w.metadata.State().Deleted, id) }

func (w world) Topic(name string) (ids.Topic, int) {
	if t := w.metadata.State().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return ids.Topic{}, 0
}

func (world) Unique() string { return rand.Text() }
