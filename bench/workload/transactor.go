package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

const (
	steadyRecordSize, variedRecordSize = 1024, 100
	// A key is written by so many transactions in a row and never again, so that no later commit hides what compaction did to it.
	writesPerKey = 3
	// longestThought is how long a varied transaction may stay open between its two halves.
	longestThought = 60 * time.Millisecond
	// longestFarewell is about as long as a commit takes, so that a producer that vanishes may do so at any step of it.
	longestFarewell = 5 * time.Millisecond
)

// transactor plays a Script. Only commits may be read by another goroutine.
type transactor struct {
	Script
	load    *Transactions
	id      string
	books   *checker.Transactor
	random  *rand.Rand
	session *session // nil after an error, until the id is taken up again
	commits atomic.Int64
}

// run ends only with a session in hand, whose start has settled whatever the one before left open.
func (w *transactor) run(ctx context.Context) {
	defer w.hangUp()
	for turn := 0; ctx.Err() == nil; turn++ {
		stopping := await.IsClosed(w.load.stopping)
		period := w.load.period.Load()
		began := time.Now()
		err := w.takeUp(ctx)
		switch {
		case err == nil && stopping:
			return
		case err == nil:
			err = w.transact(ctx, w.Endings[turn%len(w.Endings)])
		}
		if err != nil && ctx.Err() == nil {
			mayHaveTimedOut := w.abandons() && time.Since(began) >= w.Timeout
			w.load.failed(fmt.Errorf("%s: %w", w.id, err), period, mayHaveTimedOut)
			w.hangUp()
			await.Pause(ctx, retryPause)
		}
		w.rest(ctx)
	}
}

// rest lets every other transaction follow the one before at once.
func (w *transactor) rest(ctx context.Context) {
	if w.Rest == 0 || w.random.IntN(2) == 0 {
		return
	}
	select {
	case <-time.After(w.upTo(w.Rest)):
	case <-w.load.stopping:
	case <-ctx.Done():
	}
}

func (w *transactor) upTo(longest time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(longest)))
}

func (w *transactor) takeUp(ctx context.Context) (err error) {
	if w.session == nil {
		w.session, err = startSession(ctx, w.load.plain.brokers, w.id, w.Script)
	}
	return err
}

func (w *transactor) hangUp() {
	if w.session != nil {
		w.session.hangUp()
		w.session = nil
	}
}

// transact makes one transaction. Of a varied script, every other one on average continues from the group's offset, and commits the next.
func (w *transactor) transact(ctx context.Context, ending Ending) error {
	withOffset := w.Varied && w.random.IntN(2) == 0
	if withOffset {
		if err := w.fetchOffset(ctx); err != nil {
			return err
		}
	}
	began := time.Since(w.load.plain.born)
	if err := w.session.begin(); err != nil {
		return err
	}
	txn := w.books.Begin()
	defer txn.Aborted()
	written, err := w.fill(ctx, txn, withOffset)
	if err == nil {
		err = w.end(ctx, txn, ending, written[0])
	}
	if err != nil {
		return fmt.Errorf("transaction %d, to %s: %w", txn.Number, ending, err)
	}
	w.load.Whole.record(began, time.Since(w.load.plain.born))
	w.load.count(ending)
	if w.session != nil && w.session.mayBeHaunted() {
		w.hangUp()
	}
	return nil
}

func (w *transactor) fetchOffset(ctx context.Context) error {
	offset, err := w.load.plain.stableOffset(ctx, w.id)
	if err != nil {
		return err
	}
	w.books.Fetched(offset)
	return nil
}

// fill returns the first records that it has written.
func (w *transactor) fill(ctx context.Context, txn *checker.Transaction, withOffset bool) ([]*kgo.Record, error) {
	if !w.Varied {
		return w.write(ctx, txn, w.load.plain.lanes()...)
	}
	keyed := w.load.compacted.lanes()
	written, err := w.write(ctx, txn, w.anyLane(), w.anyLane(), keyed[int(txn.Number/writesPerKey)%len(keyed)])
	if err != nil {
		return nil, err
	}
	if withOffset {
		txn.AddOffset()
		if err := w.session.commitOffset(ctx, w.load.plain.Name, txn.Number); err != nil {
			return nil, err
		}
	}
	if err := await.Sleep(ctx, w.upTo(longestThought)); err != nil {
		return nil, err
	}
	_, err = w.write(ctx, txn, w.anyLane(), w.anyLane())
	return written, err
}

func (w *transactor) anyLane() checker.Lane {
	lanes := w.load.plain.lanes()
	return lanes[w.random.IntN(len(lanes))]
}

// write sends a record to each lane, and waits for all the answers.
func (w *transactor) write(ctx context.Context, txn *checker.Transaction, lanes ...checker.Lane) ([]*kgo.Record, error) {
	size := steadyRecordSize
	if w.Varied {
		size = variedRecordSize
	}
	var records []*kgo.Record
	var ids []checker.ID
	for _, lane := range lanes {
		r := &kgo.Record{Topic: lane.Topic, Partition: lane.Partition, Value: make([]byte, size)}
		if lane.Topic != w.load.plain.Name {
			r.Key = fmt.Append(nil, w.id, "/", txn.Number/writesPerKey)
		}
		id := txn.Add(lane, string(r.Key))
		checker.Value{ID: id}.Encode(r.Value)
		records, ids = append(records, r), append(ids, id)
	}
	if err := w.session.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, fmt.Errorf("writing: %w", err)
	}
	for i, r := range records {
		txn.Acknowledged(ids[i], r.Offset)
	}
	return records, nil
}

func (w *transactor) end(ctx context.Context, txn *checker.Transaction, ending Ending, first *kgo.Record) error {
	switch ending {
	case Abort:
		txn.Aborted()
		return w.session.EndTransaction(ctx, kgo.TryAbort)
	case Fence:
		return w.beFenced(ctx, txn)
	case Abandon:
		return w.abandon(ctx, txn, first)
	case Vanish:
		w.vanish(ctx, txn)
		return nil
	}
	asked := time.Since(w.load.plain.born)
	if err := w.commit(ctx, txn); err != nil {
		return err
	}
	w.load.Commit.record(asked, time.Since(w.load.plain.born))
	w.commits.Add(1)
	return nil
}

func (w *transactor) commit(ctx context.Context, txn *checker.Transaction) error {
	txn.Committing()
	if err := w.session.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	txn.Committed()
	return nil
}

func (w *transactor) beFenced(ctx context.Context, txn *checker.Transaction) error {
	successor, err := startSession(ctx, w.load.plain.brokers, w.id, w.Script)
	if err != nil {
		return err
	}
	w.playZombie(ctx, txn)
	w.session = successor
	return nil
}

// abandon leaves the transaction to its timeout. Readers can pass its first record only after that.
func (w *transactor) abandon(ctx context.Context, txn *checker.Transaction, first *kgo.Record) error {
	err := await.Until(ctx, func() error {
		stable, err := w.load.plain.stableEnds(ctx)
		if err == nil && stable[first.Partition] <= first.Offset {
			return errors.New("it has not timed out")
		}
		return err
	})
	if err != nil {
		return err
	}
	w.playZombie(ctx, txn)
	return nil
}

// playZombie goes on with a transaction that is over, and hangs up. Errors are due, and the checker sees to it if none comes.
func (w *transactor) playZombie(ctx context.Context, txn *checker.Transaction) {
	txn.Aborted()
	// franz-go sends no commit after a write was refused, so only every other zombie writes.
	if w.random.IntN(2) == 0 {
		_, _ = w.write(ctx, txn, w.anyLane())
	}
	_ = w.commit(ctx, txn)
	w.hangUp()
}

func (w *transactor) vanish(ctx context.Context, txn *checker.Transaction) {
	ctx, cancel := context.WithTimeout(ctx, w.upTo(longestFarewell))
	defer cancel()
	_ = w.commit(ctx, txn) // Either outcome is right.
	w.hangUp()
}
