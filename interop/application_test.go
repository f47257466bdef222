package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/internal/await"
)

const (
	partitions = 8 // so that each node leads some
	consumers  = 2
	// A producer gets several records at a time, so that it sends to several partitions at once.
	feedRecords = 4
	// feedEvery leaves two cores enough for Kafka's brokers to restart. PACE can shorten it, except for
	// consumers that wait for a commit of each record, and on a busy machine would fall behind for good.
	feedEvery = 500 * time.Millisecond
	// askEvery keeps the questions of nine waiting applications from loading the cluster.
	askEvery = 200 * time.Millisecond
)

// application is one client's producer, with a topic of its own, and a group that reads the topic.
type application struct {
	client
	cluster *cluster
	group   string
	ledger  ledger

	producer  *worker
	consumers []*worker
	pace      time.Duration
	stopFeed  context.CancelFunc
	producing sync.WaitGroup

	commits map[int32]int64 // the latest seen
}

func newApplication(c *cluster, client client, group string) *application {
	a := &application{client: client, cluster: c, group: group, commits: map[int32]int64{}}
	newWorker := func(name, role string) *worker {
		return c.newWorker(client, name, &a.ledger, a.command(role, c.brokers, a.name, group))
	}
	var consuming sync.WaitGroup
	for i := range consumers {
		consumer := newWorker(fmt.Sprint("consumer-", i+1), "consume")
		a.consumers = append(a.consumers, consumer)
		consuming.Go(func() { consumer.supervise(c.t.Context(), awaitExit) })
	}
	a.pace = paceOf(c.t, client)
	a.producer = newWorker("producer", "produce")
	var feeding context.Context
	feeding, a.stopFeed = context.WithCancel(c.t.Context())
	a.producing.Go(func() { a.producer.supervise(feeding, func(p *process) { a.feed(feeding, p) }) })
	c.t.Cleanup(consuming.Wait)
	c.t.Cleanup(a.producing.Wait)
	return a
}

func paceOf(t *testing.T, c client) time.Duration {
	asked := os.Getenv("PACE")
	if asked == "" || c.commitsFirst {
		return feedEvery
	}
	pace, err := time.ParseDuration(asked)
	if err != nil || pace <= 0 {
		t.Fatalf("PACE is %q, not a duration such as 50ms", asked)
	}
	return pace
}

func (a *application) note(k kind, detail string) { a.ledger.add(fault{time.Now(), k, detail}) }

// feed gives records to a producer until ctx ends or the producer does, and sees it out.
func (a *application) feed(ctx context.Context, p *process) {
	first := a.ledger.given()
	for await.Pause(ctx, a.pace) && p.running() {
		var lines string
		for range feedRecords {
			lines += a.ledger.give()
		}
		_, _ = io.WriteString(p.stdin, lines) // It fails only if the producer has exited.
	}
	if err := p.wait(); err != nil {
		p.kill()
		a.ledger.doubtAll(first)
	}
}

// settle waits until the consumers share the work.
func (a *application) settle() error {
	return eventually(func() error {
		for _, consumer := range a.consumers {
			if !consumer.hasRead.Load() {
				return fmt.Errorf("%s has read nothing", consumer.name)
			}
		}
		return a.stable()
	})
}

// stable returns an error while the group rebalances. A consumer would learn of that only from its next heartbeat.
func (a *application) stable() error {
	classic, err := a.cluster.admin.DescribeGroups(a.cluster.t.Context(), a.group)
	state, members := classic[a.group].State, len(classic[a.group].Members)
	if state == "Dead" {
		var described kadm.DescribedConsumerGroups
		described, err = a.cluster.admin.DescribeConsumerGroups(a.cluster.t.Context(), a.group)
		state, members = described[a.group].State, len(described[a.group].Members)
	}
	if err == nil && (state != "Stable" || members != consumers) {
		return fmt.Errorf("the group is %q with %d members", state, members)
	}
	return err
}

// advance waits until records stored from now on have been read and committed, on every partition, and the group is stable.
func (a *application) advance() error {
	ends, err := a.cluster.ends(a.name)
	if err != nil {
		return err
	}
	return eventually(func() error {
		time.Sleep(askEvery)
		if err := a.watchCommits(); err != nil {
			return err
		}
		for partition, end := range ends {
			if at := a.commits[partition]; at <= end {
				return fmt.Errorf("the commit of partition %d stays at %d, not past %d", partition, at, end)
			}
		}
		return a.stable()
	})
}

// restart frees an application that is stuck, so that the count can go on.
func (a *application) restart() {
	for _, w := range append([]*worker{a.producer}, a.consumers...) {
		if p := w.process.Load(); p != nil {
			p.kill()
		}
	}
}

// finish stops the producer, lets the consumers reach the end, and returns how many copies of each record the log has.
func (a *application) finish() (map[int]int, error) {
	a.stopFeed()
	stuck := time.AfterFunc(patience, a.restart) // The feed may be waiting for a producer that no longer reads.
	a.producing.Wait()
	stuck.Stop()

	var copies map[int]int
	var stored int64
	// A producer that waits for no acknowledgement may exit before its last records can be read, so the log must stay as it was read.
	err := eventually(func() error {
		records, err := a.cluster.read(a.name)
		if err != nil {
			return err
		}
		copies, stored = map[int]int{}, int64(len(records))
		last := map[int32]int{}
		for _, r := range records {
			for _, n := range recordsIn(string(r.Value)) {
				copies[n]++
				last[r.Partition] = n
			}
		}
		for partition, n := range last {
			if a.ledger.deliveries(n) < copies[n] {
				return fmt.Errorf("the last record of partition %d has not been read", partition)
			}
		}
		return a.holds(stored)
	})
	return copies, err
}

func (a *application) holds(records int64) error {
	ends, err := a.cluster.ends(a.name)
	for _, end := range ends {
		records -= end
	}
	if err == nil && records != 0 {
		return errors.New("the log has changed since it was read")
	}
	return err
}
