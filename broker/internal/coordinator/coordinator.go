// Package coordinator coordinates consumer groups. Each group belongs to one partition
// of the offsets topic, whose leader is its coordinator, so groups replicate,
// fail over and drain as records do.
//
// The protocol's decisions are in package group. Package shard reads and writes the log, and holds answers
// back until their records are committed or the leadership is confirmed. This package joins the two: it
// says which shard a request goes to, what its answer waits for, and how it is refused. It checks no permissions,
// except that a regular expression matches only the topics that its member may describe.
package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// Clock is the time that the cluster agrees on, as package clock keeps it.
type Clock interface {
	Stamp() time.Time
	Reached(age time.Duration) time.Time
}

// Config is what a Coordinator needs of its node.
type Config struct {
	Node     ids.Node
	Metadata shard.Metadata
	Replicas *replication.Manager
	Clock    Clock
	Notices  *problem.Notices
	// Admit asks a transaction's coordinator about a partition. It returns the serial, or why a commit is to be refused.
	Admit func(context.Context, txn.Admit) (record.Serial, *kerr.Error)
	// Fail stops the node, after a panic that may have left groups half changed.
	Fail   func(error)
	Logger *slog.Logger
}

// Coordinator serves the groups whose partitions this node leads.
type Coordinator struct {
	shards   *shard.Set[*group.Machine]
	admit    func(context.Context, txn.Admit) (record.Serial, *kerr.Error)
	patterns *patterns
}

// New returns a Coordinator, which answers once Run is called.
func New(cfg Config) *Coordinator { return newCoordinator(cfg, shard.OnReplicas(cfg.Replicas)) }

func newCoordinator(cfg Config, open shard.Opener) *Coordinator {
	return &Coordinator{admit: cfg.Admit, patterns: newPatterns(cfg.Metadata), shards: shard.NewSet(shard.Config[*group.Machine]{
		Topic:        metadata.OffsetsTopic,
		Partitions:   metadata.InternalPartitions,
		NewMachine:   func() *group.Machine { return group.New(world{cfg.Clock, cfg.Metadata}) },
		Subject:      "consumer groups",
		ShortSubject: "groups",
		Node:         cfg.Node,
		Metadata:     cfg.Metadata,
		Open:         open,
		Notices:      cfg.Notices,
		Fail:         cfg.Fail,
		Logger:       cfg.Logger,
	})}
}

// Run follows the leadership of the offsets topic until ctx ends.
func (c *Coordinator) Run(ctx context.Context) { c.shards.Run(ctx) }

// Find returns the coordinator of a group. The first call in a cluster's life creates the offsets topic.
func (c *Coordinator) Find(ctx context.Context, group string) (ids.Node, error) {
	return c.shards.Find(ctx, group)
}

// PartitionOf returns the partition that a group belongs to. It is the zero one until the offsets topic exists.
func (c *Coordinator) PartitionOf(group string) ids.Partition { return c.shards.Of(group).ID() }

// Groups summarises the groups that are coordinated here, by name. With an error
// it leaves out those of a partition that is not loaded, or may have moved on.
func (c *Coordinator) Groups(ctx context.Context) ([]group.Summary, error) {
	type part struct {
		groups []group.Summary
		err    error
	}
	wait := shard.Gather(c.shards.Led(), func(s *shard.Shard[*group.Machine]) func() part {
		return shard.Ask(ctx, s, shard.AtOnce,
			func(m *group.Machine, _ time.Time) part { return part{groups: m.Summaries()} },
			func(err *kerr.Error) part { return part{err: fmt.Errorf("%s: %w", s.Name(), err)} })
	})
	var groups []group.Summary
	var missing error
	for _, p := range wait() {
		groups = append(groups, p.groups...)
		missing = errors.Join(missing, p.err)
	}
	slices.SortFunc(groups, func(a, b group.Summary) int { return cmp.Compare(a.Name, b.Name) })
	return groups, missing
}

// world is the state machine's view of the cluster.
type world struct {
	Clock
	metadata shard.Metadata
}

func (w world) Deleted(id ids.Topic) bool { return slices.Contains(w.metadata.State().Deleted, id) }

func (w world) Topic(name string) (ids.Topic, int) {
	if t := w.metadata.State().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return ids.Topic{}, 0
}

func (w world) TopicName(id ids.Topic) string {
	if t := w.metadata.State().TopicByID(id); t != nil {
		return t.Name
	}
	return ""
}

func (w world) Revision() uint64 { return w.metadata.State().Index }

func (w world) SessionTimeout() time.Duration { return w.metadata.State().Settings.GroupSession }

func (w world) OffsetRetention() time.Duration { return w.metadata.State().Settings.OffsetsRetention }

func (w world) LeaderEpochs(name string) int64 {
	t := w.metadata.State().Topic(name)
	if t == nil {
		return 0
	}
	var sum int64
	for _, p := range t.Partitions {
		sum += int64(p.Epoch)
	}
	return sum
}

func (world) Unique() string { return rand.Text() }
