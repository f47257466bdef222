// Package transactions coordinates transactions. Each transactional id belongs to one partition of the
// transactions topic, whose leader is its coordinator, so transactions replicate, fail over and drain as records do.
//
// The decisions are in package txn, and package shard runs them. This package joins the two, and carries what passes
// between a coordinator and the partitions: admissions (admit.go) and markers (markers.go). It checks no permissions.
package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
)

// maxHold is how long a request waits for the markers of its id's last transaction. It covers an election, and is well within clients' timeouts.
const maxHold = 10 * time.Second

// Config is what a Coordinator needs of its node.
type Config struct {
	Node      ids.Node
	Metadata  shard.Metadata
	Transport *peer.Transport
	Replicas  *replication.Manager
	Groups    *coordinator.Coordinator
	Clock     txn.Env
	Notices   *problem.Notices
	// Fail stops the node, after a panic that may have left transactions half changed.
	Fail   func(error)
	Logger *slog.Logger
}

// Coordinator serves the transactional ids whose partitions this node leads, and is the node's link to those of the others.
type Coordinator struct {
	cfg    Config
	shards *shard.Set[*txn.Machine]
	// sending has a goroutine for each order that is being carried out.
	sending sync.WaitGroup
	gate    gate
	// An admission may be held until markers are written, so the two kinds of call do not share their turns.
	admitting, marking turns
	// oldest is what watch has last found, or nil.
	oldest atomic.Pointer[Open]
}

// New returns a Coordinator, which answers once Run is called.
func New(cfg Config) *Coordinator {
	c := &Coordinator{cfg: cfg}
	c.shards = shard.NewSet(shard.Config[*txn.Machine]{
		Topic:        metadata.TransactionsTopic,
		Partitions:   metadata.InternalPartitions,
		NewMachine:   func() *txn.Machine { return txn.New(cfg.Clock) },
		Dispatch:     c.dispatch,
		Subject:      "transactions",
		ShortSubject: "transactions",
		Node:         cfg.Node,
		Metadata:     cfg.Metadata,
		Open:         shard.OnReplicas(cfg.Replicas),
		Notices:      cfg.Notices,
		Fail:         cfg.Fail,
		Logger:       cfg.Logger,
	})
	askAdmit.Handle(cfg.Transport, c.serveAdmit)
	askMark.Handle(cfg.Transport, c.serveMark)
	return c
}

// Run follows the leadership of the transactions topic until ctx ends.
func (c *Coordinator) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.watch(ctx) })
	c.shards.Run(ctx)
	c.sending.Wait()
}

// Find returns the coordinator of a transactional id. The first call in a cluster's life creates the transactions topic.
// The cluster's level must allow transactions.
func (c *Coordinator) Find(ctx context.Context, id string) (ids.Node, error) {
	return c.shards.Find(ctx, id)
}

// PartitionOf returns the partition that an id belongs to. It is the zero one until the transactions topic exists.
func (c *Coordinator) PartitionOf(id string) ids.Partition { return c.shards.Of(id).ID() }

// Init answers once its effect is committed.
func (c *Coordinator) Init(ctx context.Context, req txn.Init) txn.Result {
	return c.decide(ctx, req.ID, func(m *txn.Machine, now time.Time, w txn.Wait) txn.Result { return m.Init(now, w, req) })
}

// End answers once the decision is committed.
func (c *Coordinator) End(ctx context.Context, req txn.End) txn.Result {
	return c.decide(ctx, req.ID, func(m *txn.Machine, now time.Time, w txn.Wait) txn.Result { return m.End(now, w, req) })
}

// AdmitHere answers once the partitions are committed as part of the transaction.
func (c *Coordinator) AdmitHere(ctx context.Context, req txn.Admit) txn.Admission {
	var admission txn.Admission
	result := c.decide(ctx, req.ID, func(m *txn.Machine, now time.Time, w txn.Wait) txn.Result {
		admission = m.Admit(now, w, req)
		return admission.Result
	})
	if result.Err != nil {
		return txn.Admission{Result: result}
	}
	return admission
}

// decide makes a request of an id's machine until that no longer holds it.
func (c *Coordinator) decide(ctx context.Context, id string, ask func(*txn.Machine, time.Time, txn.Wait) txn.Result) txn.Result {
	until := time.Now().Add(maxHold)
	try := func(m *txn.Machine, now time.Time, ticket statemachine.Ticket) (txn.Result, bool) {
		result := ask(m, now, txn.Wait{Ticket: ticket, Until: until})
		return result, result.Held
	}
	refuse := func(err *kerr.Error) txn.Result { return txn.Result{Err: err, Producer: txn.Nobody} }
	return shard.Persist(ctx, c.shards.Of(id), try, refuse)()
}

// Description is a transactional id, with the partitions of its unfinished transaction.
type Description struct {
	txn.Summary
	Partitions []ids.Partition
	Err        *kerr.Error
}

// Describe returns a function that waits for the description of an id that is coordinated here.
func (c *Coordinator) Describe(ctx context.Context, id string) func() Description {
	ask := func(m *txn.Machine, _ time.Time) Description { return describe(m, id) }
	refuse := func(err *kerr.Error) Description { return Description{Err: err} }
	return shard.Ask(ctx, c.shards.Of(id), shard.AfterCommitOrStall, ask, refuse)
}

func describe(m *txn.Machine, id string) Description {
	summary, partitions, found := m.Describe(id)
	if !found {
		return Description{Err: kerr.TransactionalIDNotFound}
	}
	return Description{Summary: summary, Partitions: partitions}
}

// Summaries describes the ids that are coordinated here, by id.
// With an error it leaves out those of a partition that is not loaded, or may have moved on.
func (c *Coordinator) Summaries(ctx context.Context) ([]txn.Summary, error) {
	type part struct {
		summaries []txn.Summary
		err       error
	}
	wait := shard.Gather(c.shards.Led(), func(s *shard.Shard[*txn.Machine]) func() part {
		return shard.Ask(ctx, s, shard.AfterCommitOrStall,
			func(m *txn.Machine, _ time.Time) part { return part{summaries: m.Summaries(false)} },
			func(err *kerr.Error) part { return part{err: fmt.Errorf("%s: %w", s.Name(), err)} })
	})
	var summaries []txn.Summary
	var missing error
	for _, p := range wait() {
		summaries = append(summaries, p.summaries...)
		missing = errors.Join(missing, p.err)
	}
	slices.SortFunc(summaries, func(a, b txn.Summary) int { return cmp.Compare(a.ID, b.ID) })
	return summaries, missing
}
