package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

// Producer is a load that is being written.
type Producer struct {
	failures
	// Latency times acknowledgements, and All is its window on the whole load.
	Latency *Latency
	All     *Window

	topic    *Topic
	writes   Writes
	began    time.Time
	stopping chan struct{}
	stop     func()
	abort    context.CancelFunc
	senders  sync.WaitGroup
	answers  sync.WaitGroup // one for each record without an outcome
	acked    atomic.Int64
	lastAck  atomic.Int64 // on the topic's clock
	batches  batchSizes
}

// Produce starts a load. Wait or Stop must follow; the end of ctx aborts it.
func (t *Topic) Produce(ctx context.Context, writes Writes) (*Producer, error) {
	if err := writes.Validate(); err != nil {
		return nil, err
	}
	p := &Producer{Latency: &Latency{born: t.born}, topic: t, writes: writes.withDefaults(), stopping: make(chan struct{})}
	p.stop = sync.OnceFunc(func() { close(p.stopping) })
	var clients []*kgo.Client
	for range p.writes.Producers {
		client, err := NewClient(t.brokers, append(p.writes.clientOptions(), kgo.WithHooks(&p.batches))...)
		if err != nil {
			return nil, err // The options are the same for all, so this is the first.
		}
		clients = append(clients, client)
	}
	ctx, p.abort = context.WithCancel(ctx)
	p.All, p.began = p.Latency.Open(), time.Now()
	for i, client := range clients {
		p.senders.Go(func() { p.send(ctx, client, int64(i)) })
	}
	return p, nil
}

// Fill writes a load of a fixed number of records, and waits for it.
func (t *Topic) Fill(ctx context.Context, writes Writes) error {
	p, err := t.Produce(ctx, writes)
	if err != nil {
		return err
	}
	return p.Wait(ctx)
}

// pending is a record on its way. They are reused, since the collector would
// otherwise take the CPU from brokers on the same machine.
type pending struct {
	record  kgo.Record
	value   checker.Value
	payload []byte
	promise func(*kgo.Record, error)
}

// send writes every record whose number leaves index when divided by the
// number of producers.
func (p *Producer) send(ctx context.Context, client *kgo.Client, index int64) {
	defer client.Close()
	w, writer := p.writes, p.topic.checker.NewProducer()
	var spare sync.Pool
	spare.New = func() any {
		r := &pending{payload: make([]byte, w.RecordSize)}
		r.promise = func(_ *kgo.Record, err error) {
			p.answered(writer, r, err)
			spare.Put(r)
			p.answers.Done()
		}
		return r
	}
	producers, partitions, run := int64(w.Producers), int64(cmp.Or(w.Partitions, len(p.topic.acked))), w.run()
	zeros := uint32(min(int(w.Compressible*float64(w.RecordSize)), w.RecordSize-checker.MinValueSize))
	for n := index; w.Records == 0 || n < w.Records; n += producers {
		due := time.Now()
		if w.Rate > 0 {
			due = p.began.Add(time.Duration(float64(n) / w.Rate * float64(time.Second)))
		}
		if !p.waitUntil(ctx, due) {
			break
		}
		r := spare.Get().(*pending)
		r.value = checker.Value{ID: writer.Begin(), Due: due.Sub(p.topic.born), Zeros: zeros}
		r.value.Encode(r.payload)
		partition := (n/producers/run + index) % partitions
		r.record = kgo.Record{Topic: p.topic.Name, Partition: int32(partition), Value: r.payload}
		p.answers.Add(1)
		client.Produce(ctx, &r.record, r.promise)
	}
	_ = client.Flush(ctx) // What is left fails when the client closes.
}

func (p *Producer) waitUntil(ctx context.Context, due time.Time) bool {
	if p.writes.Rate > 0 && time.Until(due) > 0 {
		select {
		case <-time.After(time.Until(due)):
		case <-p.stopping:
		case <-ctx.Done():
		}
	}
	select {
	case <-p.stopping:
		return false
	default:
		return ctx.Err() == nil
	}
}

func (p *Producer) answered(writer checker.Producer, r *pending, err error) {
	if err != nil {
		p.add(fmt.Errorf("writing to %s/%d: %w", p.topic.Name, r.record.Partition, err))
		// Any other error may follow a try that got through.
		if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.InvalidRecord) {
			writer.Failed(r.value.ID)
		}
		return
	}
	now := time.Since(p.topic.born)
	p.Latency.record(r.value.Due, now)
	p.lastAck.Store(int64(now))
	if p.writes.Acks != AcksNone {
		writer.Acknowledged(r.value.ID, checker.Position{Partition: r.record.Partition, Offset: r.record.Offset})
		p.topic.acked[r.record.Partition].Store(r.record.Offset + 1)
	}
	p.acked.Add(1)
}

// Wait waits for the load's last answer, or aborts it when ctx ends. The error
// tells of records that failed.
func (p *Producer) Wait(ctx context.Context) error {
	defer context.AfterFunc(ctx, p.abort)()
	p.senders.Wait()
	p.answers.Wait()
	p.abort()
	return errors.Join(context.Cause(ctx), p.err())
}

// Quiet makes the producer send nothing new.
func (p *Producer) Quiet() { p.stop() }

// Stop is Quiet, then Wait. It may be called again.
func (p *Producer) Stop(ctx context.Context) error {
	p.stop()
	return p.Wait(ctx)
}

// Abort ends the load at once. The outcome of records in flight stays unknown.
func (p *Producer) Abort() {
	p.abort()
	_ = p.Wait(context.Background()) // Those records fail by design.
}

// Acknowledged counts the records that have been acknowledged so far.
func (p *Producer) Acknowledged() int64 { return p.acked.Load() }

// WaitMore waits until so many further records have been acknowledged.
func (p *Producer) WaitMore(ctx context.Context, records int64) error {
	goal := p.acked.Load() + records
	return await.Until(ctx, func() error {
		if left := goal - p.acked.Load(); left > 0 {
			return errors.Join(fmt.Errorf("%d more records should have been acknowledged", left), p.err())
		}
		return nil
	})
}

// Bytes is the size of the acknowledged values.
func (p *Producer) Bytes() int64 { return p.acked.Load() * int64(p.writes.RecordSize) }

// Elapsed is the time from the start to the latest acknowledgement.
func (p *Producer) Elapsed() time.Duration {
	return p.topic.born.Add(time.Duration(p.lastAck.Load())).Sub(p.began)
}

// Batches counts the acknowledged batches and their bytes as sent.
func (p *Producer) Batches() (count, bytes int64) {
	return p.batches.count.Load(), p.batches.bytes.Load()
}

type batchSizes struct{ count, bytes atomic.Int64 }

func (b *batchSizes) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	b.count.Add(1)
	b.bytes.Add(int64(m.CompressedBytes))
}
