package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"unicode/utf16"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// ErrNameTaken means that a topic from before the cluster's level reserved its name is in the way.
var ErrNameTaken = errors.New("a topic of that name exists, and is not ebb's own; delete it")

// Metadata is this node's member of the metadata quorum.
type Metadata interface {
	State() *metadata.State
	// Changed is closed when State next changes.
	Changed() <-chan struct{}
	Propose(context.Context, metadata.Command) (metadata.Result, error)
	// Sync returns once State holds all that was committed before the call.
	Sync(context.Context) error
}

// Config describes one kind of coordinator on one node.
type Config[M statemachine.Machine] struct {
	// Topic is where the machines keep their records. It is created by name alone, so the metadata must know its settings.
	Topic string
	// Partitions is how many the topic has. It can never change, since a key's partition follows from it.
	Partitions int32
	// NewMachine returns an empty machine, for each tenure.
	NewMachine func() M
	// Dispatch, if set, takes from a machine what else it has to say, after every change. It is called
	// under the shard's lock, so it must not wait. The context ends with the machine's tenure.
	Dispatch func(context.Context, M)
	// Subject names what is coordinated, as operators are told of it: "consumer groups". ShortSubject is for debug lines.
	Subject, ShortSubject string

	Node     ids.Node
	Metadata Metadata
	Open     Opener
	Notices  *problem.Notices
	// Fail stops the node, after a panic that may have left a machine half changed.
	Fail   func(error)
	Logger *slog.Logger
}

// Set has a shard for each partition of the topic. Those that this node leads answer, and the others refuse.
type Set[M statemachine.Machine] struct {
	cfg      Config[M]
	shards   []*Shard[M]
	creating chan struct{} // It is full while the topic is being created.
}

// NewSet returns a Set, which answers once Run is called.
func NewSet[M statemachine.Machine](cfg Config[M]) *Set[M] {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	set := &Set[M]{cfg: cfg, creating: make(chan struct{}, 1)}
	for index := range cfg.Partitions {
		set.shards = append(set.shards, newShard(&set.cfg, index))
	}
	return set
}

// Run follows the leadership of the topic until ctx ends.
func (set *Set[M]) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, s := range set.shards {
		wg.Go(func() { s.run(ctx) })
	}
	wg.Wait()
}

// Of returns the shard that a key belongs to. It hashes as Kafka does, with Java's String.hashCode, and can never change.
func (set *Set[M]) Of(key string) *Shard[M] {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		hash = 0
	}
	return set.shards[max(hash, -hash)%set.cfg.Partitions]
}

// At returns the shard of one of the topic's partitions, or nil for any other.
func (set *Set[M]) At(id ids.Partition) *Shard[M] {
	if id.Index < 0 || id.Index >= set.cfg.Partitions || set.shards[id.Index].ID() != id {
		return nil
	}
	return set.shards[id.Index]
}

// Led returns the shards whose partitions this node leads.
func (set *Set[M]) Led() []*Shard[M] {
	return slices.DeleteFunc(slices.Clone(set.shards), func(s *Shard[M]) bool { return !s.leads() })
}

// Find returns the node that coordinates a key. The first call in a cluster's life creates the topic.
func (set *Set[M]) Find(ctx context.Context, key string) (ids.Node, error) {
	s := set.Of(key)
	if s.partition() == nil {
		if err := set.createTopic(ctx); err != nil {
			return ids.NoNode, fmt.Errorf("create %s: %w", set.cfg.Topic, err)
		}
	}
	if p := s.partition(); p != nil && p.Leader != ids.NoNode {
		return p.Leader, nil
	}
	return ids.NoNode, fmt.Errorf("%s has no leader", s.Name())
}

func (set *Set[M]) createTopic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, MaxHold)
	defer cancel()
	select {
	case set.creating <- struct{}{}:
		defer func() { <-set.creating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	switch t := set.cfg.Metadata.State().Topic(set.cfg.Topic); {
	case t == nil:
	case t.InTheWay():
		return ErrNameTaken
	default:
		return nil
	}
	_, err := set.cfg.Metadata.Propose(ctx, metadata.Command{
		CreateTopic: &metadata.CreateTopic{Name: set.cfg.Topic, ID: ids.NewTopic()},
	})
	if refusal, ok := errors.AsType[*metadata.Error](err); ok && refusal.Kind == metadata.Exists {
		return nil
	}
	return err
}
