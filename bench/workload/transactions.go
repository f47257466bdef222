package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/bench/checker"
)

// Ending is what a producer does with a transaction once it has written it.
type Ending string

// The endings. After Fence and Abandon the producer goes on as a zombie, and tries to commit.
const (
	Commit  Ending = "commit"
	Abort   Ending = "abort"
	Fence   Ending = "fence"   // Another producer takes up its id.
	Abandon Ending = "abandon" // It waits for the timeout.
	Vanish  Ending = "vanish"  // It asks to commit, and hardly waits for the answer.
)

// Script describes one transactional producer.
type Script struct {
	// OldProtocol keeps it to the versions before KIP-890.
	OldProtocol bool
	// Endings are taken in turn.
	Endings []Ending
	Timeout time.Duration
	// Varied transactions write a few small records in two halves, set a key of the compacted topic, and at times commit an offset.
	// The others write 1 KiB to each partition of the plain topic at once.
	Varied bool
	// Rest is the longest pause between two transactions.
	Rest time.Duration
}

func (s Script) abandons() bool { return slices.Contains(s.Endings, Abandon) }

// Transactions is a load of transactions on a plain topic, and perhaps on a compacted one. Nothing else may write to them.
type Transactions struct {
	failures
	// Commit times the calls that commit, and Whole the transactions from their beginning.
	Commit, Whole *Latency

	plain, compacted *Topic
	ledger           *checker.Ledger
	transactors      []*transactor
	tail             *tail
	stopping         chan struct{}
	quiet            func()
	cancel           context.CancelFunc
	writing          sync.WaitGroup

	// period numbers the spans of time between calls of Calm and Disturb. The even ones are calm.
	period    atomic.Int64
	unexcused failures

	mu    sync.Mutex
	ended map[Ending]int64
}

// Transact starts a producer for each script. Only varied ones need the compacted topic. The load begins calm. Close must follow.
func (t *Topic) Transact(ctx context.Context, compacted *Topic, scripts ...Script) *Transactions {
	l := &Transactions{
		Commit: &Latency{born: t.born}, Whole: &Latency{born: t.born},
		plain: t, compacted: compacted, ledger: checker.NewLedger(), stopping: make(chan struct{}), ended: map[Ending]int64{},
	}
	l.quiet = sync.OnceFunc(func() { close(l.stopping) })
	ctx, l.cancel = context.WithCancel(ctx)
	for i, script := range scripts {
		id := fmt.Sprint(t.Name, "-new-", i)
		if script.OldProtocol {
			id = fmt.Sprint(t.Name, "-old-", i)
		}
		w := &transactor{Script: script, load: l, id: id, books: l.ledger.NewTransactor(id), random: rand.New(rand.NewPCG(uint64(i), 0))}
		l.transactors = append(l.transactors, w)
		l.writing.Go(func() { w.run(ctx) })
	}
	return l
}

func (l *Transactions) topics() []*Topic {
	if l.compacted == nil {
		return []*Topic{l.plain}
	}
	return []*Topic{l.plain, l.compacted}
}

// Disturb excuses the errors of every transaction that is under way before the next call of Calm.
func (l *Transactions) Disturb() { l.period.Or(1) }

// Calm says that only planned work goes on from now. It must not be called at the same time as Disturb.
func (l *Transactions) Calm() { l.period.Add(l.period.Load() & 1) }

// failed takes the error of a transaction that began in some period.
func (l *Transactions) failed(err error, period int64, mayHaveTimedOut bool) {
	l.add(err)
	calmThroughout := period&1 == 0 && l.period.Load() == period
	if calmThroughout && !mayHaveTimedOut {
		l.unexcused.add(err)
	}
}

// Err describes the faults that have shown so far, and the errors that nothing excuses.
func (l *Transactions) Err() error {
	if err := l.unexcused.err(); err != nil {
		return errors.Join(l.ledger.Err(), fmt.Errorf("transactions failed while only planned work went on: %w", err))
	}
	return l.ledger.Err()
}

// Errors tells of all the errors that have reached the producers, excused or not.
func (l *Transactions) Errors() error { return l.err() }

func (l *Transactions) count(ending Ending) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended[ending]++
}

// Ended counts the transactions that went as their scripts say.
func (l *Transactions) Ended() map[Ending]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.ended)
}

// Quiet makes the producers begin nothing new.
func (l *Transactions) Quiet() { l.quiet() }

// Close ends the load at once. It may be called again.
func (l *Transactions) Close() {
	l.cancel()
	l.writing.Wait()
	if l.tail != nil {
		l.tail.stop()
	}
}
