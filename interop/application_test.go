package interop

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	partitions = 8 // so that each node leads some
	consumers  = 2
	feedEvery  = 40 * time.Millisecond
)

// application is one client's producer, with a topic of its own, and a group that reads the topic.
type application struct {
	client
	cluster   *cluster
	group     string
	producer  *process
	consumers []*process

	fed      atomic.Int64 // the producer has been given the records below this
	stopFeed context.CancelFunc
	feeding  sync.WaitGroup

	commits map[int32]int64 // the latest seen
	settled tally           // before the drain
	took    []string        // by step
	err     error           // the first failure
}

func newApplication(c *cluster, client client, group string) *application {
	c.createTopic(client.name, partitions)
	a := &application{client: client, cluster: c, group: group, commits: map[int32]int64{}}
	a.producer = start(c.t, client.command("produce", c.brokers, a.name, group)...)
	for range consumers {
		a.consumers = append(a.consumers, start(c.t, client.command("consume", c.brokers, a.name, group)...))
	}
	var ctx context.Context
	ctx, a.stopFeed = context.WithCancel(c.t.Context())
	a.feeding.Go(func() { a.feed(ctx) })
	c.t.Cleanup(func() {
		a.producer.kill()
		a.feeding.Wait()
	})
	return a
}

func (a *application) feed(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(feedEvery) {
		// kcat reads its input in blocks, which padding fills sooner.
		if _, err := fmt.Fprintf(a.producer.stdin, "record-%040d\n", a.fed.Load()); err != nil {
			return
		}
		a.fed.Add(1)
	}
}

// tally is what the consumers have printed so far.
type tally struct {
	complete   int64 // every record below this was read
	repeats    int
	rebalances int
	idle       int // consumers that have read nothing
}

func (a *application) tally() tally {
	var t tally
	read := map[int64]bool{}
	for _, consumer := range a.consumers {
		out := consumer.stdout.String()
		t.rebalances += strings.Count(out, "rebalanced") + strings.Count(consumer.stderr.String(), " rebalanced (")
		if !strings.Contains(out, "record-") {
			t.idle++
		}
		for line := range strings.Lines(out) {
			digits, whole := strings.CutSuffix(strings.TrimPrefix(line, "record-"), "\n")
			if n, err := strconv.ParseInt(digits, 10, 64); whole && err == nil {
				if read[n] {
					t.repeats++
				}
				read[n] = true
			}
		}
	}
	for read[t.complete] {
		t.complete++
	}
	return t
}

func (a *application) step(name string, do func(*application) error) {
	if a.err == nil {
		began := time.Now()
		if err := do(a); err != nil {
			a.err = fmt.Errorf("%s: %w", name, err)
		}
		a.took = append(a.took, fmt.Sprintf("%s %.1f s", name, time.Since(began).Seconds()))
	}
}

// await is eventually, but gives up at once on what cannot mend: a client that has failed, or a commit that is lost.
func (a *application) await(check func() error) error {
	var fatal error
	err := eventually(func() (err error) {
		if fatal = errors.Join(a.watchClients(), a.watchCommits()); fatal == nil {
			err = check()
		}
		return err
	})
	return errors.Join(fatal, err)
}

func (a *application) watchClients() error {
	for _, p := range append([]*process{a.producer}, a.consumers...) {
		if !p.running() && (p.err != nil || p != a.producer) {
			return fmt.Errorf("a client exited: %v", p.cmd.ProcessState)
		}
	}
	return nil
}

// settle waits until the consumers share the work.
func (a *application) settle() error {
	err := a.await(func() error {
		if idle := a.tally().idle; idle > 0 {
			return fmt.Errorf("%d consumers have read nothing", idle)
		}
		return nil
	})
	if err == nil {
		err = a.advance()
	}
	a.settled = a.tally()
	return err
}

// advance waits until records produced from now on have been read, and committed on every partition.
func (a *application) advance() error {
	var ends [partitions]int64
	if err := a.await(func() error {
		listed, err := a.cluster.admin.ListEndOffsets(a.cluster.t.Context(), a.name)
		for partition := range ends {
			ends[partition] = listed[a.name][int32(partition)].Offset
		}
		return errors.Join(err, listed.Error())
	}); err != nil {
		return err
	}
	goal := a.fed.Load() + 1
	return a.await(func() error {
		if read := a.tally().complete; read < goal {
			return fmt.Errorf("record %d of %d has not been read", read, goal)
		}
		for partition, end := range ends {
			if at := a.commits[int32(partition)]; at <= end {
				return fmt.Errorf("the commit of partition %d stays at %d, not past %d", partition, at, end)
			}
		}
		return nil
	})
}

// undisturbed checks that steady consumers have noticed nothing since they settled.
func (a *application) undisturbed() error {
	if !a.steady {
		return nil
	}
	// A consumer learns of a rebalance from a heartbeat, which may be seconds away; the coordinator knows now.
	groups, err := a.cluster.admin.DescribeGroups(a.cluster.t.Context(), a.group)
	switch group, now := groups[a.group], a.tally(); {
	case err != nil:
		return err
	case group.State != "Stable" || len(group.Members) != consumers:
		return fmt.Errorf("the group is %s with %d members", group.State, len(group.Members))
	case a.settled.rebalances == 0:
		return errors.New("the consumers do not report rebalances")
	case now.rebalances != a.settled.rebalances || now.repeats != a.settled.repeats:
		return fmt.Errorf("%d rebalance events, and %d records read again",
			now.rebalances-a.settled.rebalances, now.repeats-a.settled.repeats)
	}
	return nil
}

// finish stops the producer, and checks that all it was given is stored, read and committed.
func (a *application) finish() error {
	a.stopFeed()
	a.feeding.Wait()
	if err := a.producer.wait(); err != nil {
		return fmt.Errorf("the producer: %w", err)
	}
	fed, stored := a.fed.Load(), int64(0)
	err := a.await(func() (err error) {
		if read := a.tally().complete; read < fed {
			return fmt.Errorf("record %d of %d is lost", read, fed)
		}
		stored, err = a.cluster.consumed(a.group, a.name)
		return err
	})
	if err == nil && a.idempotent && stored != fed {
		return fmt.Errorf("%d records were sent, and %d are stored", fed, stored)
	}
	return err
}

func (a *application) report(t *testing.T) {
	t.Logf("%d records sent, %d read more than once; %s", a.fed.Load(), a.tally().repeats, strings.Join(a.took, ", "))
	if a.err == nil {
		return
	}
	t.Error(a.err)
	t.Logf("producer:\n%s", a.producer.stderr.tail())
	for _, consumer := range a.consumers {
		t.Logf("consumer:\n%s", consumer.stderr.tail())
	}
}
