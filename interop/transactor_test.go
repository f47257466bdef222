package interop

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/await"
)

const (
	// verdictEvery paces the transactions, so that one is open most of the time and two cores are enough for all clients.
	verdictEvery = 100 * time.Millisecond
	// orderCount lasts for longer than a test may take at that pace.
	orderCount = 5000
)

// transactor is one client's program that carries out orders, each in a transaction, and its reader at read_committed.
//
// To "transact", a program takes TOPIC as its transactional id, and reads TOPIC-orders in GROUP. For the order at offset N, it sends
// each word to TOPIC as a key and value, adds the group's next offset, and prints "open N". It then reads "commit" or "abort"
// from its input, does that, and after a commit prints "committed N". It exits on any error, and its successor starts from the group's offset.
type transactor struct {
	client
	cluster *cluster
	// id is also the name of the topic that it writes.
	id     string
	group  string
	orders *orders
}

// newTransactor has the node coordinate its group, and another one that of its reader.
func newTransactor(c *cluster, client client, id string, node int32) *transactor {
	t := &transactor{client: client, cluster: c, id: id, group: c.groupOn(node, client.name), orders: newOrders()}
	c.createTopic(id, partitions)
	c.createTopic(t.ordersTopic(), 1)
	placed := make([]*kgo.Record, orderCount)
	for i := range placed {
		placed[i] = &kgo.Record{Topic: t.ordersTopic(), Value: []byte(t.orders.place())}
	}
	if err := c.client.ProduceSync(c.t.Context(), placed...).FirstErr(); err != nil {
		c.t.Fatalf("place the orders of %s: %v", client.name, err)
	}

	readers := c.groupOn(node%nodes+1, client.name+"-reader")
	writer := c.newWorker(client, "transactor", t.orders, t.command("transact", c.brokers, id, t.group))
	reader := c.newWorker(client, "reader", t.orders, t.command("consume-committed", c.brokers, id, readers))
	var running sync.WaitGroup
	running.Go(func() { writer.supervise(c.t.Context(), t.giveVerdicts) })
	running.Go(func() { reader.supervise(c.t.Context(), awaitExit) })
	c.t.Cleanup(running.Wait)
	return t
}

func (t *transactor) ordersTopic() string { return t.id + "-orders" }

func (t *transactor) giveVerdicts(p *process) {
	for await.Pause(t.cluster.t.Context(), verdictEvery) && p.running() {
		_, _ = io.WriteString(p.stdin, t.orders.verdict()) // It fails only if the program has exited.
	}
	awaitExit(p)
	t.orders.abandon()
}

// advance waits until transactions that begin from now on have been committed and aborted, and the reader has got that far.
func (t *transactor) advance() error {
	goal := t.orders.latest() + 1 + orderCycle
	err := eventually(func() error {
		if latest := t.orders.latest(); latest < goal {
			return fmt.Errorf("the commits stay at order %d", latest)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.awaitReader(t.orders.latest())
}

// awaitReader waits for one record of the order. That it gets all of them is for the audit to say.
func (t *transactor) awaitReader(order int) error {
	return eventually(func() error {
		if t.orders.delivered(order) == 0 {
			return fmt.Errorf("the reader does not get order %d", order)
		}
		return nil
	})
}

// hold waits until a transaction is open that is meant to commit, and keeps it so until release.
func (t *transactor) hold() error {
	t.orders.setHolding(true)
	return eventually(func() error {
		if _, ok := t.orders.held(); !ok {
			return errors.New("no transaction opens")
		}
		return nil
	})
}

func (t *transactor) release() { t.orders.setHolding(false) }

// finish compares the verdicts with what is stored and was read. A transaction must be held.
func (t *transactor) finish() (result, error) {
	held, _ := t.orders.held()
	records, _, err := t.cluster.readCommitted(t.id)
	if err != nil {
		return result{}, err
	}
	copies := map[int]int{}
	for _, r := range records {
		copies[recordsIn(string(r.Value))[0]]++
	}
	_ = eventually(func() error { return t.hasRead(copies) }) // The audit names what is left.

	offsets, err := t.cluster.admin.FetchOffsets(t.cluster.t.Context(), t.group)
	offset := offsets[t.ordersTopic()][0].At
	return result{t.client, held * orderRecords, t.orders.audit(held, offset, copies)}, cmp.Or(err, offsets.Error())
}

func (t *transactor) hasRead(copies map[int]int) error {
	for n := range copies {
		if t.orders.deliveries(n) == 0 {
			return fmt.Errorf("record %d has not been read", n)
		}
	}
	return nil
}
