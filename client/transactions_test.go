package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ledger is a topic with the name of its test, in whose partition 0 that test lays out transactions.
type ledger struct {
	*client.Client
	t       *testing.T
	address string
	topic   string
}

// begin writes some records in a transaction, and returns a function that ends it and waits for its markers.
func (l ledger) begin(id string, records int) (end func(kgo.TransactionEndTry) error) {
	id = l.topic + id
	producer := must(kgo.NewClient(kgo.SeedBrokers(l.address), kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
		kgo.RecordPartitioner(kgo.ManualPartitioner())))(l.t)
	l.t.Cleanup(producer.Close)
	check(l.t, producer.BeginTransaction())
	batch := make([]*kgo.Record, records)
	for i := range batch {
		batch[i] = &kgo.Record{Topic: l.topic}
	}
	check(l.t, producer.ProduceSync(l.t.Context(), batch...).FirstErr())
	return func(how kgo.TransactionEndTry) error {
		err := producer.EndTransaction(l.t.Context(), how)
		await.Eventually(l.t, "the markers", func() bool { return must(l.Transaction(l.t.Context(), id))(l.t).AgeSeconds == nil })
		return err
	}
}

func (l ledger) expect(want string, opts client.ConsumeOptions) {
	l.t.Helper()
	opts.Topics = []string{l.topic}
	if got := read(l.t, l.Client, opts); got != want {
		l.t.Errorf("%+v reads %s, want %s", opts, got, want)
	}
}

func sendAll(records ...client.Record) func(context.Context, func(client.Record) error) error {
	return func(_ context.Context, send func(client.Record) error) error {
		for _, r := range records {
			_ = send(r) // A caller that drops the error must not get a commit.
		}
		return nil
	}
}

// awaitOpen returns once a partition has a record of a transaction that is open.
func (l ledger) awaitOpen() {
	await.Eventually(l.t, "a record", func() bool { return must(l.Offsets(l.t.Context(), l.topic))(l.t)[0].End > 0 })
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	address, stop := startNode()
	t.Cleanup(stop)
	c := must(client.New(client.Config{Brokers: []string{address}}))(t)
	t.Cleanup(c.Close)
	end := new(client.End())
	run := func(name string, test func(*testing.T, ledger)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, c.CreateTopic(t.Context(), name, client.TopicOptions{Partitions: 2}))
			test(t, ledger{Client: c, t: t, address: address, topic: name})
		})
	}

	run("a-log-that-ends-in-a-marker", func(t *testing.T, l ledger) {
		check(t, l.begin("a", 3)(kgo.TryCommit))
		l.expect("[0/0 0/1 0/2]", client.ConsumeOptions{Until: end, Group: l.topic})
		l.expect("[0/2]", client.ConsumeOptions{From: client.BeforeEnd(1), Until: end})
		l.expect("[0/0 0/1]", client.ConsumeOptions{Until: new(client.BeforeEnd(1))})
		if lag := must(c.Group(t.Context(), l.topic))(t).Lag; lag != 0 {
			t.Errorf("a group that has read all has the lag %d", lag)
		}
	})

	run("a-log-that-ends-in-aborted-records", func(t *testing.T, l ledger) {
		check(t, l.begin("a", 2)(kgo.TryCommit))
		check(t, l.begin("a", 1)(kgo.TryCommit))
		check(t, l.begin("a", 100)(kgo.TryAbort))
		l.expect("[0/0 0/1 0/3]", client.ConsumeOptions{Until: end})
		l.expect("[0/0 0/1 0/3]", client.ConsumeOptions{Limit: 3})
		l.expect("[0/1 0/3]", client.ConsumeOptions{From: client.BeforeEnd(2), Until: end})
		l.expect("[0/1 0/3]", client.ConsumeOptions{From: client.BeforeEnd(2), Limit: 2})
		l.expect("[0/1 0/3]", client.ConsumeOptions{From: client.BeforeEnd(2), Limit: 2, Group: l.topic})
		l.expect("[0/104]", client.ConsumeOptions{From: client.BeforeEnd(1), Until: end, Isolation: client.ReadUncommitted})
		seeks := must(c.SeekGroup(t.Context(), l.topic, client.SeekOptions{To: client.BeforeEnd(1), Partitions: []int32{0}}))(t)
		if seeks[0].To != 3 {
			t.Errorf("the last record is at 3, and the group is put at %d", seeks[0].To)
		}
	})

	run("a-log-that-ends-in-an-open-transaction", func(t *testing.T, l ledger) {
		check(t, l.begin("a", 1)(kgo.TryCommit))
		// The last record before the open transaction is aborted by a marker that lies behind its beginning.
		endFirst := l.begin("a", 1)
		l.begin("b", 1)
		check(t, endFirst(kgo.TryAbort))
		held := 0
		l.expect("[0/0]", client.ConsumeOptions{Until: end, HeldBack: func(partitions int) { held = partitions }})
		if held != 1 {
			t.Errorf("%d partitions are said to be held back", held)
		}
		l.expect("[0/0]", client.ConsumeOptions{Until: new(client.AtTime(time.Now().Add(time.Hour)))})
		l.expect("[0/0]", client.ConsumeOptions{From: client.BeforeEnd(1), Until: new(client.AtOffset(99))})
		l.expect("[0/0 0/2 0/3]", client.ConsumeOptions{Until: end, Isolation: client.ReadUncommitted})
		for to, want := range map[client.Position]int64{client.End(): 3, client.AtOffset(99): 5} {
			if seeks := must(c.SeekGroup(t.Context(), l.topic, client.SeekOptions{To: to, Topics: []string{l.topic}}))(t); seeks[0].To != want {
				t.Errorf("a seek to %v goes to %d, want %d", to, seeks[0].To, want)
			}
		}
	})

	// In partition 0 each read starts past what there is, and a transaction is open. Partition 1 shows when the read is under way.
	later := time.Now().Add(30 * time.Minute)
	for name, opts := range map[string]client.ConsumeOptions{
		"offset":      {From: client.AtOffset(5)},
		"uncommitted": {From: client.AtOffset(5), Isolation: client.ReadUncommitted},
		"group":       {From: client.AtOffset(5), Group: "past-offset"},
		"time":        {From: client.AtTime(later)},
		"group-time":  {From: client.AtTime(later), Group: "past-time"},
	} {
		run("a-start-past-the-end-"+name, func(t *testing.T, l ledger) {
			check(t, l.begin("a", 1)(kgo.TryCommit))
			endOpen := l.begin("a", 1)
			producer := must(c.NewProducer(t.Context(), l.topic, client.ProducerOptions{ManualPartitions: true}))(t)
			defer producer.Close()
			must(producer.Produce(t.Context(), slices.Repeat([]client.Record{{Partition: 1}}, 5)...))(t)
			must(producer.Produce(t.Context(), client.Record{Partition: 1, Time: later}))(t)
			opts.Topics = []string{l.topic}
			opts.Limit = 2
			check(t, c.Consume(t.Context(), opts, func(records []client.Record) error {
				for _, r := range records {
					if !r.Time.Equal(later.Truncate(time.Millisecond)) {
						return fmt.Errorf("%d/%d is from before the start", r.Partition, r.Offset)
					}
					if r.Partition == 1 {
						check(t, endOpen(kgo.TryCommit))
						must(producer.Produce(t.Context(), client.Record{Time: later}))(t)
					}
				}
				return nil
			}))
		})
	}

	run("a-busy-partition-does-not-keep-a-read-from-ending", func(t *testing.T, l ledger) {
		endFirst := l.begin("a", 1)
		l.begin("b", 1)
		check(t, endFirst(kgo.TryAbort))
		producer := must(c.NewProducer(t.Context(), l.topic, client.ProducerOptions{ManualPartitions: true}))(t)
		defer producer.Close()
		must(producer.Produce(t.Context(), client.Record{Partition: 1}))(t)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			for ctx.Err() == nil {
				_, _ = producer.Produce(ctx, client.Record{Partition: 1}) // The last one is cancelled.
			}
		}()
		l.expect("[1/0]", client.ConsumeOptions{Until: new(client.AtOffset(1))})
	})

	run("an-abort-fences-and-spares-a-commit", func(t *testing.T, l ledger) {
		endOpen := l.begin("/a b&c", 1)
		request := api.AbortRequest{ID: l.topic + "/a b&c"}
		open := must(c.Transaction(t.Context(), request.ID))(t)
		if got := fmt.Sprint(open.State, open.Partitions); got != "Ongoing["+l.topic+"/0]" {
			t.Errorf("it is described as %s", got)
		}
		if _, err := c.AbortTransaction(t.Context(), api.AbortRequest{ProducerID: &open.ProducerID}); !errors.Is(err, client.ErrRefused) {
			t.Errorf("an abort in one partition: %v", err)
		}
		for _, want := range []bool{true, false} {
			if abort := must(c.AbortTransaction(t.Context(), request))(t); abort.Aborted != want {
				t.Errorf("got %+v, want aborted=%v", abort, want)
			}
		}
		if endOpen(kgo.TryCommit) == nil {
			t.Error("the fenced producer has committed")
		}
		check(t, l.begin("/a b&c", 1)(kgo.TryCommit))
		if _, err := c.AbortTransaction(t.Context(), request); !errors.Is(err, client.ErrRefused) {
			t.Errorf("an abort after a commit: %v", err)
		}
		l.expect("[0/2]", client.ConsumeOptions{Until: end})
	})

	manual := client.AtomicOptions{ManualPartitions: true}
	run("an-atomic-write-is-read-at-once", func(t *testing.T, l ledger) {
		for want, records := range [][]client.Record{0: nil, 1: {{Partition: 1}}, 2: {{Partition: 0}, {Partition: 1}}} {
			if got := must(c.ProduceAtomically(t.Context(), l.topic, manual, sendAll(records...)))(t); got != int64(want) {
				t.Errorf("%d records are written of %d", got, want)
			}
		}
		l.expect("[0/0 1/0 1/2]", client.ConsumeOptions{Until: end})
	})

	// fails lets a transaction with one stored record fail. A record that follows shows that it has not stayed open.
	fails := func(name string, timeout time.Duration, want error, cause func(context.Context, ledger, func(client.Record) error) error) {
		run(name, func(t *testing.T, l ledger) {
			opts := client.AtomicOptions{ManualPartitions: true, TransactionalID: l.topic, Timeout: timeout}
			_, err := c.ProduceAtomically(t.Context(), l.topic, opts, func(ctx context.Context, send func(client.Record) error) error {
				check(t, send(client.Record{}))
				return cause(ctx, l, send)
			})
			if !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
			must(c.ProduceAtomically(t.Context(), l.topic, manual, sendAll(client.Record{Value: []byte("next")})))(t)
			check(t, c.Consume(t.Context(), client.ConsumeOptions{Topics: []string{l.topic}, Limit: 1}, func(records []client.Record) error {
				if string(records[0].Value) != "next" {
					t.Errorf("%+v is read", records[0])
				}
				return nil
			}))
		})
	}
	const long = 15 * time.Minute
	fails("an-invalid-record", long, client.ErrNotFound, func(_ context.Context, l ledger, send func(client.Record) error) error {
		l.awaitOpen()
		_ = send(client.Record{Partition: 9}) // The error is dropped on purpose.
		return nil
	})
	fails("a-slow-input", 200*time.Millisecond, client.ErrTransactionTimeout, func(ctx context.Context, _ ledger, _ func(client.Record) error) error {
		<-ctx.Done()
		return nil
	})
	fails("an-operator", long, client.ErrCancelled, func(ctx context.Context, l ledger, _ func(client.Record) error) error {
		l.awaitOpen()
		_, err := c.AbortTransaction(ctx, api.AbortRequest{ID: l.topic})
		return err
	})
	fails("a-topic-that-is-replaced", long, client.ErrRefused, func(ctx context.Context, l ledger, _ func(client.Record) error) error {
		l.awaitOpen()
		return errors.Join(c.DeleteTopic(ctx, l.topic), c.CreateTopic(ctx, l.topic, client.TopicOptions{}))
	})
	fails("a-topic-that-is-replaced-midway", long, client.ErrRefused, func(ctx context.Context, l ledger, send func(client.Record) error) error {
		l.awaitOpen()
		return errors.Join(c.DeleteTopic(ctx, l.topic), c.CreateTopic(ctx, l.topic, client.TopicOptions{}), send(client.Record{}))
	})
}
