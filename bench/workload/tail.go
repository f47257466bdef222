package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

// tail is a consumer at read_committed that follows a load of transactions.
type tail struct {
	failures
	view    *checker.View
	cancel  context.CancelFunc
	reading sync.WaitGroup

	mu      sync.Mutex
	reached map[checker.Lane]int64
}

// Follow starts a consumer that reads the transactions as they are committed. It may be called once.
func (l *Transactions) Follow(ctx context.Context, options ...kgo.Opt) error {
	var names []string
	var lanes []checker.Lane
	for _, t := range l.topics() {
		names, lanes = append(names, t.Name), append(lanes, t.lanes()...)
	}
	// A partition ends in a marker, so only those show that the consumer has reached the end.
	options = append(options, kgo.ConsumeTopics(names...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(500*time.Millisecond))
	client, err := NewClient(l.plain.brokers, options...)
	if err != nil {
		return err
	}
	t := &tail{view: l.ledger.NewView("the consumer", lanes...), reached: map[checker.Lane]int64{}}
	ctx, t.cancel = context.WithCancel(ctx)
	t.reading.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			fetches := client.PollFetches(ctx)
			fetches.EachError(func(_ string, _ int32, err error) { t.add(err) })
			fetches.EachRecord(t.take)
		}
	})
	l.tail = t
	return nil
}

func (t *tail) take(r *kgo.Record) {
	show(t.view, r)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reached[laneOf(r)] = r.Offset + 1
}

func laneOf(r *kgo.Record) checker.Lane { return checker.Lane{Topic: r.Topic, Partition: r.Partition} }

func show(view *checker.View, r *kgo.Record) {
	if !r.Attrs.IsControl() {
		view.Read(laneOf(r), r.Offset, string(r.Key), r.Value)
	}
}

func (t *tail) reach(ctx context.Context, ends map[checker.Lane]int64) error {
	return await.Until(ctx, func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		for lane, end := range ends {
			if at := t.reached[lane]; at < end {
				return errors.Join(fmt.Errorf("the consumer of %v is at offset %d of %d", lane, at, end), t.err())
			}
		}
		return nil
	})
}

func (t *tail) stop() {
	t.cancel()
	t.reading.Wait()
}
