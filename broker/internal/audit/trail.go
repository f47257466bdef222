package audit

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

const (
	// period is how often a flood is summed up.
	period = time.Minute
	// storeFor is how long an answer waits for the metadata to show its change's entry.
	storeFor = time.Second
	// maxWaiting bounds the entries that wait for the quorum. Later ones are only in the log.
	maxWaiting = 4000
	// maxProposed keeps a command under 1 MiB.
	maxProposed = 100
	retryPause  = 200 * time.Millisecond
)

// Quorum is this node's member of the metadata quorum.
type Quorum interface {
	State() *metadata.State
	Propose(context.Context, metadata.Command) (metadata.Result, error)
}

// Trail is one node's part of the audit trail. It is safe for concurrent use. A nil Trail records nothing.
type Trail struct {
	node   ids.Node
	quorum Quorum
	logger *slog.Logger
	wake   await.Signal

	mu      sync.Mutex
	flood   *flood
	waiting []metadata.Entry
	// stored counts the entries that have ever left waiting.
	stored int
	// progress is closed, and replaced, when stored rises.
	progress chan struct{}
}

// New returns a trail, whose entries wait for Run.
func New(node ids.Node, quorum Quorum, logger *slog.Logger) *Trail {
	return &Trail{node: node, quorum: quorum, logger: logger, wake: await.NewSignal(), flood: newFlood(), progress: make(chan struct{})}
}

// Record notes events, and never waits. It takes the lock.
func (t *Trail) Record(source Source, events ...Event) {
	if t == nil {
		return
	}
	for _, e := range events {
		entry := entryOf(source, e)
		t.mu.Lock()
		admitted := t.flood.admit(entry)
		t.mu.Unlock()
		if admitted {
			t.keep(entry)
		}
	}
}

// RecordChanges is Record, and then waits for a moment until the metadata has the changes that were made.
// So whoever gets the answer to a change finds it in the trail.
func (t *Trail) RecordChanges(ctx context.Context, source Source, events ...Event) {
	t.Record(source, events...)
	awaited := func(e Event) bool { return e.Outcome == api.AuditDone && e.Kind != metadata.EntryCommit }
	if t != nil && slices.ContainsFunc(events, awaited) {
		t.Flush(ctx)
	}
}

// keep logs an entry, and queues it for the metadata. It takes the lock.
func (t *Trail) keep(e metadata.Entry) {
	e.ID = ids.Random[uint64]()
	e.Time = time.Now().UTC()
	e.Node = t.node
	t.log(e)
	if !t.quorum.State().Level.Has(release.Audit) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) < maxWaiting {
		t.waiting = append(t.waiting, e)
		t.wake.Wake()
	}
}

func (t *Trail) log(e metadata.Entry) {
	attrs := []slog.Attr{
		slog.String("user", e.User),
		slog.String("from", e.From),
		slog.String("client", e.Client),
		slog.String("action", e.Action),
		slog.String("subject", e.Subject),
		slog.String("detail", e.Detail),
		slog.String("outcome", e.Outcome),
		slog.String("reason", e.Reason),
	}
	attrs = slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.String() == "" })
	if e.Count > 1 {
		attrs = append(attrs, slog.Int("count", e.Count))
	}
	level := slog.LevelInfo
	if e.Kind == metadata.EntryRefusal {
		level = slog.LevelWarn
	}
	t.logger.LogAttrs(context.Background(), level, "audit", attrs...)
}

// Flush waits, for a moment at most, until the metadata has all that was recorded before. It takes the lock.
func (t *Trail) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, storeFor)
	defer cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted := t.stored + len(t.waiting)
	for t.stored < wanted && ctx.Err() == nil {
		progress := t.progress
		t.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
}

// SumUp ends a period, and records what had no line of its own in it. It takes the lock.
func (t *Trail) SumUp() {
	t.mu.Lock()
	ended := t.flood
	t.flood = newFlood()
	t.mu.Unlock()
	for _, sum := range ended.sums() {
		t.keep(sum)
	}
}

// Run stores entries in the metadata, and sums up floods, until ctx ends.
func (t *Trail) Run(ctx context.Context) {
	var summing sync.WaitGroup
	summing.Go(func() { await.Every(ctx, period, t.SumUp) })
	for ctx.Err() == nil {
		t.storeSome(ctx)
	}
	summing.Wait()
	t.SumUp()
}

// storeSome proposes the oldest entries that wait, or waits until there are some. It takes the lock.
func (t *Trail) storeSome(ctx context.Context) {
	t.mu.Lock()
	entries := t.waiting[:min(len(t.waiting), maxProposed)]
	t.mu.Unlock()
	if len(entries) == 0 {
		select {
		case <-t.wake:
		case <-ctx.Done():
		}
		return
	}

	if _, err := t.quorum.Propose(ctx, metadata.Command{Audit: entries}); err != nil {
		await.Pause(ctx, retryPause)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = t.waiting[len(entries):]
	t.stored += len(entries)
	close(t.progress)
	t.progress = make(chan struct{})
}
