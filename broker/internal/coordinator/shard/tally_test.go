package shard

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// tallyPatience is how long a tally lets a request wait for its total.
const tallyPatience = time.Minute

// tally is a state machine that has nothing to do with groups. It keeps a total, for which requests can wait.
type tally struct {
	total, flushed, stored int

	waiting []waiter // The oldest is first.
	answers []statemachine.Answer
	ticked  time.Time
}

type waiter struct {
	ticket statemachine.Ticket
	total  int
	until  time.Time
}

func (m *tally) add(n int) int {
	m.total += n
	m.answer(nil, func(w waiter) bool { return w.total <= m.total })
	return m.total
}

func (m *tally) answer(err *kerr.Error, due func(waiter) bool) {
	for _, w := range m.waiting {
		if due(w) {
			m.answers = append(m.answers, statemachine.Answer{Ticket: w.ticket, Response: outcome(err)})
		}
	}
	m.waiting = slices.DeleteFunc(m.waiting, due)
}

// outcome borrows a response that holds only an error code.
func outcome(err *kerr.Error) kmsg.Response {
	if err == nil {
		return &kmsg.EndTxnResponse{}
	}
	return &kmsg.EndTxnResponse{ErrorCode: err.Code}
}

func (m *tally) Replay(r record.Record) (err error) {
	m.total, err = strconv.Atoi(string(r.Value))
	return err
}

func (m *tally) Start(time.Time, ids.Epoch) { m.flushed, m.stored = m.total, m.total }
func (m *tally) RestartTimers(time.Time)    {}
func (m *tally) Dirty() bool                { return m.total != m.flushed }
func (m *tally) Stored()                    { m.stored = m.flushed }

func (m *tally) Due() time.Time {
	if len(m.waiting) == 0 {
		return m.ticked.Add(time.Hour)
	}
	return m.waiting[0].until
}

func (m *tally) Tick(now time.Time) {
	m.ticked = now
	m.answer(kerr.RequestTimedOut, func(w waiter) bool { return !now.Before(w.until) })
}

func (m *tally) Flush() []record.Record {
	m.flushed = m.total
	return []record.Record{{Value: []byte(strconv.Itoa(m.total))}}
}

func (m *tally) Answers() []statemachine.Answer {
	answers := m.answers
	m.answers = nil
	return answers
}

// tallies is all the glue that a coordinator of tallies needs.
type tallies struct {
	ctx    context.Context
	shards *Set[*tally]
}

// add returns the new total, or -1 after a refusal.
func (c tallies) add(key string, n int) func() int {
	return Ask(c.ctx, c.shards.Of(key), AfterCommit,
		func(m *tally, _ time.Time) int { return m.add(n) },
		func(*kerr.Error) int { return -1 })
}

func (c tallies) total(key string) (int, *kerr.Error) {
	return Read(c.ctx, c.shards.Of(key), func(m *tally) Reading[int] {
		return Reading[int]{Stored: m.stored, Ahead: m.total != m.stored, Latest: m.total}
	})()
}

func (c tallies) awaitTotal(key string, total int) func() kmsg.Response {
	return Park(c.ctx, c.shards.Of(key),
		func(*tally) bool { return false },
		func(m *tally, now time.Time, t statemachine.Ticket) {
			m.waiting = append(m.waiting, waiter{t, total, now.Add(tallyPatience)})
		},
		outcome)
}

// lone is a node that leads every partition, with metadata that never changes.
type lone struct {
	state *metadata.State

	mu    sync.Mutex
	logs  map[int32][]record.Record
	ended chan struct{} // It belongs to the present tenure.
	full  bool          // Writes fail while it is set.
}

func (n *lone) State() *metadata.State     { return n.state }
func (n *lone) Changed() <-chan struct{}   { return nil }
func (n *lone) Sync(context.Context) error { return nil }

func (n *lone) Propose(context.Context, metadata.Command) (metadata.Result, error) {
	panic("the topic exists")
}

func (n *lone) locked(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *lone) open(_ context.Context, id ids.Partition) (log Journal, _ error) {
	n.locked(func() { log = memoryJournal{n, id.Index, n.ended} })
	return log, nil
}

func (n *lone) endTenure() {
	n.locked(func() {
		close(n.ended)
		n.ended = make(chan struct{})
	})
	synctest.Wait()
}

type memoryJournal struct {
	node  *lone
	index int32
	ended chan struct{}
}

func (j memoryJournal) Ended() <-chan struct{} { return j.ended }

func (memoryJournal) FirstEpoch() ids.Epoch { return 0 }

func (j memoryJournal) Confirm(context.Context) error {
	if await.IsClosed(j.ended) {
		return replication.ErrNotLeader
	}
	return nil
}

func (j memoryJournal) Replay(_ context.Context, visit func(record.Record) error) error {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	for _, r := range j.node.logs[j.index] {
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

func (j memoryJournal) Append(_ context.Context, records []record.Record) error {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	if j.node.full {
		return replication.ErrUnknownOutcome
	}
	j.node.logs[j.index] = append(j.node.logs[j.index], records...)
	return nil
}

// withTallies runs a test against two shards, of which one has the key "a" and the other "b".
func withTallies(t *testing.T, test func(*testing.T, tallies, *lone)) {
	synctest.Test(t, func(t *testing.T) {
		state := metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1})
		state, _, err := state.Apply(state.Index+1, metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "tallies", ID: ids.Topic{1}, Partitions: 2}})
		if err != nil {
			t.Fatal(err)
		}
		node := &lone{state: state, logs: map[int32][]record.Record{}, ended: make(chan struct{})}
		logger := slog.New(slog.DiscardHandler)
		shards := NewSet(Config[*tally]{
			Topic: "tallies", Partitions: 2, NewMachine: func() *tally { return &tally{} }, Subject: "tallies", ShortSubject: "tallies",
			Node: 1, Metadata: node, Open: node.open, Notices: problem.NewNotices(logger), Fail: func(err error) { t.Error(err) }, Logger: logger,
		})
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { shards.Run(t.Context()) })
		test(t, tallies{t.Context(), shards}, node)
	})
}

func TestAnotherMachineOutlivesItsTenure(t *testing.T) {
	withTallies(t, func(t *testing.T, c tallies, node *lone) {
		if leader, err := c.shards.Find(t.Context(), "a"); leader != 1 || err != nil {
			t.Fatalf("the coordinator is %d, %v", leader, err)
		}
		totals := []int{c.add("a", 2)(), c.add("b", 7)()}
		node.endTenure()
		totals = append(totals, c.add("a", 3)(), c.add("b", 1)())
		if !slices.Equal(totals, []int{2, 7, 5, 8}) {
			t.Errorf("the totals are %v", totals)
		}
	})
}

func TestAnotherMachineShowsOnlyWhatIsCommitted(t *testing.T) {
	withTallies(t, func(t *testing.T, c tallies, node *lone) {
		c.add("a", 2)()
		node.locked(func() { node.full = true })
		refused := c.add("a", 3)()
		if total, err := c.total("a"); refused != -1 || total != 2 || err != nil {
			t.Errorf("without writes it adds up to %d, and shows %d, %v", refused, total, err)
		}
		node.locked(func() { node.full = false })
		time.Sleep(2 * RetryDelay)
		if total, err := c.total("a"); total != 5 || err != nil {
			t.Errorf("with writes it shows %d, %v", total, err)
		}
	})
}

func TestAnotherMachineAnswersWhenItWill(t *testing.T) {
	withTallies(t, func(t *testing.T, c tallies, node *lone) {
		expect := func(what string, wait func() kmsg.Response, want *kerr.Error) {
			t.Helper()
			if got := kerr.TypedErrorForCode(wait().(*kmsg.EndTxnResponse).ErrorCode); got != want {
				t.Errorf("%s: got %v, want %v", what, got, want)
			}
		}
		began := time.Now()
		reached, missed := c.awaitTotal("a", 2), c.awaitTotal("a", 3)
		c.add("a", 2)
		expect("a total that is reached", reached, nil)
		expect("a total that is not", missed, kerr.RequestTimedOut)
		if waited := time.Since(began); waited != tallyPatience {
			t.Errorf("the timer ran out after %v", waited)
		}
		cutOff := c.awaitTotal("a", 3)
		node.endTenure()
		expect("at the end of the tenure", cutOff, kerr.NotCoordinator)
	})
}
