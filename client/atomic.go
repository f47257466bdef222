package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/units"
)

// These two are the cluster's limits.
const (
	maxTransactionTimeout = 15 * time.Minute
	maxTransactionalID    = 1024
)

// AtomicOptions tune ProduceAtomically.
type AtomicOptions struct {
	// Compression and ManualPartitions are those of ProducerOptions.
	Compression      string
	ManualPartitions bool
	// TransactionalID defaults to "ebb-" and a random text. A call aborts any other that is under way with the same id.
	TransactionalID string
	// Timeout is how long the transaction may take from its first record: a minute by default, and 15 at most.
	// If this process dies, readers of the partitions that it wrote to wait for as long.
	Timeout time.Duration
}

func (o AtomicOptions) check() error {
	switch {
	case o.Timeout < time.Millisecond || o.Timeout > maxTransactionTimeout:
		return failf(ErrInvalid, "a transaction's timeout must be from 1ms to 15m, not %s", units.Duration(o.Timeout))
	case len(o.TransactionalID) > maxTransactionalID || !utf8.ValidString(o.TransactionalID):
		return failf(ErrInvalid, "a transactional id has 1 to %d bytes of UTF-8", maxTransactionalID)
	}
	return nil
}

// ProduceAtomically writes all the records that write sends, or none, and returns their number. It creates the topic as NewProducer does.
//
// send queues a record, whose bytes must then stay as they are. It must not be called once write has returned. The context
// that write gets ends as soon as the transaction has failed.
//
// After ErrOutcomeUnknown, readers get either all of the records or none. After any other error they get none.
func (c *Client) ProduceAtomically(
	ctx context.Context, topic string, opts AtomicOptions, write func(ctx context.Context, send func(Record) error) error,
) (int64, error) {
	opts.TransactionalID = cmp.Or(opts.TransactionalID, "ebb-"+rand.Text())
	opts.Timeout = cmp.Or(opts.Timeout, time.Minute)
	if err := opts.check(); err != nil {
		return 0, err
	}
	t, err := c.newTransaction(ctx, opts.TransactionalID)
	if err != nil {
		return 0, err
	}
	defer t.kafka.Close()
	w := &atomicWrite{client: c, transaction: t, topic: topic, opts: opts}
	err = w.run(ctx, write)
	switch {
	case w.sent.Load() == 0:
		return 0, err
	case err != nil:
		t.abort(ctx)
		return 0, err
	}
	if err := t.commit(ctx); err != nil {
		return 0, err
	}
	return w.sent.Load(), nil
}

// atomicWrite is the part of a call of ProduceAtomically that comes before the transaction's end.
type atomicWrite struct {
	client      *Client
	transaction *transaction
	topic       string
	opts        AtomicOptions
	producer    *Producer

	// life ends with the first failure as its cause.
	life               context.Context
	fail               context.CancelCauseFunc
	sent, acknowledged atomic.Int64
	// refused is the error of the first record that send did not take.
	refused atomic.Pointer[error]
	// expiry is set by the first record, and so runs out before the coordinator's timer does.
	expiry *time.Timer
	first  sync.Once
}

// run returns nil only if every record is acknowledged. It closes the producer, since nothing else makes
// franz-go give up a transaction's records that are on their way.
func (w *atomicWrite) run(ctx context.Context, write func(context.Context, func(Record) error) error) (err error) {
	options := ProducerOptions{Compression: w.opts.Compression, ManualPartitions: w.opts.ManualPartitions}
	w.producer, err = w.client.newProducer(ctx, w.topic, options,
		kgo.TransactionalID(w.opts.TransactionalID), kgo.TransactionTimeout(w.opts.Timeout))
	if err != nil {
		return err
	}
	defer w.producer.Close()
	before, err := w.client.topicDetail(ctx, w.topic)
	if err != nil {
		return err
	}
	if err := w.transaction.begin(ctx, w.producer.kafka); err != nil {
		return err
	}
	undelivered := w.deliver(ctx, write)
	if undelivered != nil && !errors.Is(undelivered, ErrNotFound) { // A topic that was replaced is not found under its old id.
		return undelivered
	}
	after, err := w.client.topicDetail(ctx, w.topic)
	if err == nil && after.ID != before.ID {
		return failf(ErrRefused, "%s was deleted and created again meanwhile", topicSubject(w.topic))
	}
	return cmp.Or(undelivered, ctx.Err(), err)
}

func (w *atomicWrite) deliver(ctx context.Context, write func(context.Context, func(Record) error) error) error {
	w.life, w.fail = context.WithCancelCause(ctx)
	defer w.fail(nil)
	err := write(w.life, w.send)
	if refused := w.refused.Load(); err == nil && refused != nil {
		err = *refused
	}
	if err == nil {
		err = w.producer.Flush(w.life)
	}
	if w.expiry != nil {
		w.expiry.Stop()
	}
	err = cmp.Or(context.Cause(w.life), err)
	if errors.Is(err, errExpired) {
		return w.explainExpiry(ctx)
	}
	return err
}

var errExpired = errors.New("the transaction has timed out")

func (w *atomicWrite) explainExpiry(ctx context.Context) error {
	timeout := units.Duration(w.opts.Timeout)
	if waiting := w.sent.Load() - w.acknowledged.Load(); waiting > 0 {
		return failf(ErrTransactionTimeout, "the transaction has outlasted its timeout of %s, with %s not acknowledged%s",
			timeout, units.Count(waiting, "record"), w.producer.cause.get(ctx, w.client, w.topic))
	}
	return failf(ErrTransactionTimeout, "the transaction has outlasted its timeout of %s before its last record came", timeout)
}

// send fails the transaction also for a record that is invalid, whatever the caller makes of the error.
func (w *atomicWrite) send(r Record) error {
	if err := cmp.Or(context.Cause(w.life), w.producer.check(r)); err != nil {
		w.refused.CompareAndSwap(nil, &err)
		return err
	}
	w.first.Do(func() { w.expiry = time.AfterFunc(w.opts.Timeout, func() { w.fail(errExpired) }) })
	w.sent.Add(1)
	w.producer.kafka.Produce(w.life, w.producer.kafkaRecord(r), w.done)
	return nil
}

func (w *atomicWrite) done(_ *kgo.Record, err error) {
	switch {
	case err == nil:
		w.acknowledged.Add(1)
	case w.life.Err() != nil:
	case isEnded(err), errors.Is(err, kerr.InvalidProducerIDMapping), errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		w.fail(w.transaction.failure(err))
	default:
		w.fail(w.producer.failure(err))
	}
}
