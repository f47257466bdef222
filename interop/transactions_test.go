package interop

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// TestTransactionsThroughPlannedWork drains and stops the coordinator of every transactional id, each in two ways. A transaction that
// is held open is sure to span the handover, and those that run on may have any of their requests under way.
func TestTransactionsThroughPlannedWork(t *testing.T) {
	only(t, "transactions")
	w := newWorkshop(t)
	op := ebbOperator{w.cluster}

	drained := w.unseat("drain, with transactions held open,", func(id int32) {
		w.hold()
		op.drain(id)
		w.release()
	})
	w.announce("stop node %d", drained)
	op.stop(drained)
	w.advance()
	w.announce("return node %d to service", drained)
	op.restore(drained)
	op.rebalance()

	drained = w.unseat("drain", op.drain)
	w.announce("return node %d to service", drained)
	w.ebb("drain", "cancel", fmt.Sprint(drained))
	op.rebalance()

	stopped := w.unseat("stop", op.stop)
	w.announce("start node %d", stopped)
	op.resume(stopped)
	w.ebb("status", "--wait", "--timeout", "1m")

	w.unseat("stop, with transactions held open,", func(id int32) {
		w.hold()
		_ = w.nodes[id].cmd.Process.Signal(syscall.SIGTERM) // If it has exited, the wait tells why.
		w.awaitSuccessor(id)
		w.release()
		if err := w.nodes[id].wait(); err != nil {
			t.Fatalf("node %d did not stop cleanly: %v", id, err)
		}
	})

	w.mustHaveNoAbort("counts")
	w.finish().forbid(t, func(c client) []kind { return without(transactionKinds, c.unspared...) })
}

// TestTransactionsThroughACrash kills the coordinator of every transactional id, and of their groups. Programs may then fail and start again.
func TestTransactionsThroughACrash(t *testing.T) {
	only(t, "transactions")
	t.Setenv("SEND_SINGLY", "1") // kafkajs may drop or double records when it repeats a send to several nodes.
	w := newWorkshop(t)
	w.unseat("kill -9", func(id int32) { w.nodes[id].kill() })
	w.finish().forbid(t, func(client) []kind { return without(transactionKinds, failed, background, disconnected) })
}

// workshop runs a transactor of each client and a Streams application on one cluster, all at once. Their ids always share a coordinator.
type workshop struct {
	*cluster
	transactors []*transactor
	counter     *counter
}

// newWorkshop returns once all are at work. The coordinator of the ids also has the transactors' groups.
func newWorkshop(t *testing.T) *workshop {
	clients := chosen(t, transactionalClients())
	c := newCluster(t, nodes)
	w := &workshop{cluster: c, counter: newCounter(c)}
	node := c.transactionCoordinator(w.counter.id)
	for _, client := range clients {
		w.transactors = append(w.transactors, newTransactor(c, client, idInFirstShard(client.name+"-%d"), node))
	}
	w.advance()
	return w
}

// idInFirstShard fills a number in, so that the id belongs to partition 0 of the transactions topic. The hash is Java's, as in Kafka.
func idInFirstShard(format string) string {
	const shards = 8
	for i := 0; ; i++ {
		id := fmt.Sprintf(format, i)
		var hash int32
		for _, r := range id {
			hash = 31*hash + r
		}
		if hash%shards == 0 {
			return id
		}
	}
}

// unseat does something to the coordinator, and returns that node once all have got on under another one.
func (w *workshop) unseat(what string, do func(id int32)) int32 {
	w.t.Helper()
	before := w.commonCoordinator()
	w.announce("%s node %d", what, before)
	do(before)
	w.awaitSuccessor(before)
	w.advance()
	if after := w.commonCoordinator(); after == before {
		w.t.Fatalf("node %d is the coordinator again", before)
	}
	return before
}

func (w *workshop) awaitSuccessor(id int32) {
	w.must("wait for another coordinator", func() error {
		if w.transactionCoordinator(w.counter.id) == id {
			return fmt.Errorf("it is still node %d", id)
		}
		return nil
	})
}

// commonCoordinator waits until one node describes every id as its own, and leads a partition of each transactor's topic.
func (w *workshop) commonCoordinator() int32 {
	w.t.Helper()
	var node int32
	w.must("find the coordinator of all ids", func() error {
		node = w.transactionCoordinator(w.counter.id)
		err := w.coordinates(node, w.counter.id)
		for _, t := range w.transactors {
			err = cmp.Or(err, w.coordinates(node, t.id), w.leadsPartOf(node, t.id))
		}
		return err
	})
	return node
}

func (c *cluster) coordinates(node int32, id string) error {
	described, err := c.admin.DescribeTransactions(c.t.Context(), id)
	if err := cmp.Or(err, described[id].Err); err != nil {
		return fmt.Errorf("describe %s: %w", id, err)
	}
	if at := described[id].Coordinator; at != node {
		return fmt.Errorf("%s is on node %d, not %d", id, at, node)
	}
	return nil
}

func (c *cluster) leadsPartOf(node int32, topic string) error {
	topics, err := c.admin.ListTopics(c.t.Context(), topic)
	leads := slices.ContainsFunc(topics[topic].Partitions.Sorted(), func(p kadm.PartitionDetail) bool { return p.Leader == node })
	if err == nil && !leads {
		return fmt.Errorf("node %d leads no partition of %s", node, topic)
	}
	return err
}

// each ends the test unless every transactor does it, since the later steps would then prove nothing.
func (w *workshop) each(do func(*transactor) error) {
	w.t.Helper()
	var wg sync.WaitGroup
	for _, t := range w.transactors {
		wg.Go(func() {
			if err := do(t); err != nil {
				w.t.Errorf("%s: %v", t.name, err)
			}
		})
	}
	wg.Wait()
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *workshop) advance() {
	w.t.Helper()
	w.announce("wait for all to commit")
	w.each((*transactor).advance)
	if err := w.counter.advance(); err != nil {
		w.t.Fatalf("Streams: %v", err)
	}
}

func (w *workshop) hold() { w.each((*transactor).hold) }

func (w *workshop) release() {
	for _, t := range w.transactors {
		t.release()
	}
}

// finish leaves a transaction of each client open, of which nothing must be seen, and prints the report.
func (w *workshop) finish() report {
	w.announce("audit")
	w.hold()
	results := make([]result, len(w.transactors))
	w.each(func(t *transactor) (err error) {
		results[slices.Index(w.transactors, t)], err = t.finish()
		return err
	})
	return w.report(transactionKinds, results)
}
