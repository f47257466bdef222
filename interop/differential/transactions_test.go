//go:build differential

package differential

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

func initInTransactions(c *client) {
	c.pickProtocol()
	t, fresh := c.topic("t", 1, forever, oneSegment), producer{name: c.name("p")}.newcomer()
	c.step("no timeout", fresh.init(0))
	c.step("long timeout", fresh.init(900_001))
	first := c.step("transactional", fresh.init(900_000)).(*kmsg.InitProducerIDResponse)
	second := c.step("successor", fresh.init(aMinute)).(*kmsg.InitProducerIDResponse)
	c.note("the id stays", first.ProducerID == second.ProducerID)

	p := producer{fresh.name, second.ProducerID, second.ProducerEpoch}
	c.transact(p, t, 0, 0)
	c.note("successor of an open one", c.initWhenFree(c, fresh.init(aMinute)))
	c.look("it was aborted", committedOnly(fetch(t, 0, 0)))
	c.step("zombie writes", p.produce(t, 0, 1))
	c.step("zombie commits", p.end(commit))
	if c.version < 3 {
		return
	}
	c.step("zombie asks for an epoch", p.init(aMinute))
	q := c.producer("q", aMinute)
	c.step("next epoch", q.init(aMinute))
	c.step("next epoch again", q.init(aMinute))
	c.step("future epoch", q.at(9).init(aMinute))
	c.step("other producer id", q.stranger().init(aMinute))
	c.step("unknown id", q.nameless().init(aMinute))
}

func addPartitionsScenario(c *client) {
	c.pickProtocol()
	t, zombie, p := c.topic("t", 3), c.producer("p", aMinute), c.producer("p", aMinute)
	add := func(step string, req *kmsg.AddPartitionsToTxnRequest) {
		resp := ask[*kmsg.AddPartitionsToTxnResponse](c, req)
		for _, topic := range resp.Topics {
			slices.SortFunc(topic.Partitions, func(a, b kmsg.AddPartitionsToTxnResponseTopicPartition) int {
				return cmp.Compare(a.Partition, b.Partition)
			})
		}
		c.note(step, resp)
	}
	add("one is unknown", p.add(t, 0, 3))
	add("unknown topic", p.add(c.missing(), 0))
	add("internal topic", p.add(topic{name: "__consumer_offsets"}, 0))
	add("fenced", zombie.add(t, 0))
	add("future epoch", p.at(9).add(t, 0))
	add("other producer id", p.stranger().add(t, 0))
	add("unknown id", p.nameless().add(t, 0))
	c.describe("nothing was added", p.name)
	add("first", p.add(t, 0, 1))
	add("again", p.add(t, 1))
	c.describe("result", p.name)
	c.finish(p, commit)
	c.look("a marker without records", fetch(t, 0, 1))
}

func addOffsetsScenario(c *client) {
	c.pickProtocol()
	zombie, p, group := c.producer("p", aMinute), c.producer("p", aMinute), c.name("g")
	c.step("fenced", zombie.addOffsets(group))
	c.step("other producer id", p.stranger().addOffsets(group))
	c.step("unknown id", p.nameless().addOffsets(group))
	c.step("first", p.addOffsets(group))
	c.step("again", p.addOffsets(group))
	c.step("commit", p.end(commit))
}

func produceInTransactions(c *client) {
	c.pickProtocol()
	t, p := c.topic("transactional", 2, forever, oneSegment), c.producer("p", aMinute)
	c.step("not added", p.produce(t, 1, 0))
	c.transact(p, t, 0, 0)
	c.step("in a transaction", p.produce(t, 0, 1))
	c.step("retry in a transaction", p.produce(t, 0, 1))
	c.step("gap in a transaction", p.produce(t, 0, 5))
	c.step("outside its transaction", produce(t, 0, record.BuildFrom(record.Producer{ID: p.id, Epoch: p.epoch, Sequence: 2}, records(1))))
	c.step("no transactional id", with(p.produce(t, 0, 2), func(r *kmsg.ProduceRequest) { r.TransactionID = nil }))
	c.step("other producer id", p.stranger().produce(t, 0, 0))
	next := c.finish(p, commit)
	c.step("after the end", p.produce(t, 0, 2))
	if c.isOld() {
		c.transact(next, t, 0, 2)
	} else {
		c.step("next epoch not at 0", next.produce(t, 0, 2))
		c.transact(next, t, 0, 0)
	}
	c.producer("p", aMinute)
	c.step("fenced", next.produce(t, 0, 3))
	c.step("fenced elsewhere", next.produce(c.topic("other", 1, forever, oneSegment), 0, 0))
	c.look("what transactions stored", fetch(t, 0, 0))
}

func endTxnScenario(c *client) {
	c.pickProtocol()
	t, zombie, p := c.topic("t", 1, forever, oneSegment), c.producer("p", aMinute), c.producer("p", aMinute)
	c.step("commit of nothing", p.end(commit))
	c.transact(p, t, 0, 0)
	c.step("fenced", zombie.end(commit))
	c.step("future epoch", p.at(9).end(commit))
	c.step("other producer id", p.stranger().end(commit))
	c.step("unknown id", p.nameless().end(commit))
	c.step("commit", p.end(commit))
	c.completed(p)
	c.step("commit again", p.end(commit))
	c.step("abort after the commit", p.end(abort))

	q := c.producer("q", aMinute)
	c.transact(q, t, 0, 0)
	c.step("abort", q.end(abort))
	next := c.completed(q)
	c.step("abort again", q.end(abort))
	c.step("commit after the abort", q.end(commit))
	c.step("commit at the present epoch", next.end(commit))
	c.step("abort at the present epoch", next.end(abort))
	c.step("abort of nothing", c.producer("idle", aMinute).end(abort))

	slow := c.producer("slow", 1000)
	c.transact(slow, t, 0, 0)
	c.completed(slow)
	c.step("write after the timeout", slow.produce(t, 0, 1))
	c.step("commit after the timeout", slow.end(commit))
	c.step("abort after the timeout", slow.end(abort))
	c.note("new epoch after the timeout", c.initWhenFree(c, slow.init(aMinute)))
	c.look("result", committedOnly(fetch(t, 0, 0)))
}

func txnOffsetCommitScenario(c *client) {
	c.pickProtocol()
	t, zombie, p := c.topic("t", 3), c.producer("p", aMinute), c.producer("p", aMinute)
	alone := member{c.name("alone"), "", -1}
	stable := with(offsetFetch(alone.group, t, 0, 1), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true })
	addOffsets := func(p producer, group string) {
		if c.isOld() {
			ask[*kmsg.AddOffsetsToTxnResponse](c, p.addOffsets(group))
		}
	}
	ask[*kmsg.OffsetCommitResponse](c, alone.commit(t, 0, 1))
	c.step("not added", p.commitOffset(alone, t, 0, 4))
	addOffsets(p, alone.group)
	c.step("standalone", p.commitOffset(alone, t, 0, 5))
	c.step("unknown topic", p.commitOffset(alone, c.missing(), 0, 5))
	c.step("unknown partition", p.commitOffset(alone, t, 3, 5))
	c.step("long metadata", with(p.commitOffset(alone, t, 2, 5), func(r *kmsg.TxnOffsetCommitRequest) {
		r.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4097))
	}))
	c.step("fenced", zombie.commitOffset(alone, t, 0, 6))
	c.step("other producer id", p.stranger().commitOffset(alone, t, 0, 6))
	c.step("pending", offsetFetch(alone.group, t, 0, 1))
	c.step("pending, stable only", stable)
	c.step("first of its partition", p.commitOffset(alone, t, 1, 5))
	c.step("all that is stable", with(offsetFetch(alone.group, t), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
	p = c.finish(p, commit)
	c.step("committed", stable)

	addOffsets(p, alone.group)
	c.step("to be aborted", p.commitOffset(alone, t, 0, 7))
	p = c.finish(p, abort)
	c.step("aborted", stable)

	addOffsets(p, alone.group)
	c.step("to be overtaken", p.commitOffset(alone, t, 0, 8))
	ask[*kmsg.OffsetCommitResponse](c, alone.commit(t, 0, 9))
	p = c.finish(p, commit)
	c.step("the later record wins", stable)

	m := c.stable("g")
	addOffsets(p, m.group)
	c.step("member", p.commitOffset(m, t, 0, 10))
	c.step("stale", p.commitOffset(m.stale(), t, 0, 11))
	c.step("unknown member", p.commitOffset(m.stranger(), t, 0, 12))
	c.step("outsider", p.commitOffset(member{m.group, "", -1}, t, 1, 13))
	c.rebalance(m)
	c.step("while rebalancing", p.commitOffset(m, t, 2, 14))
	c.finish(p, commit)
	c.step("result", offsetFetch(m.group, t, 0, 1, 2))
}

// interleaved returns a partition that holds, from offset 0: a record of the aborted transaction, one of the committed,
// a second of the aborted, the commit, the abort, a record of the one that is open, and a plain record.
func (c *client) interleaved() (_ topic, open producer) {
	t := c.topic("interleaved", 1, forever, oneSegment)
	aborted, committed, open := c.producer("aborted", aMinute), c.producer("committed", aMinute), c.producer("open", aMinute)
	c.transact(aborted, t, 0, 0)
	c.transact(committed, t, 0, 0)
	c.transact(aborted, t, 0, 1)
	c.finish(committed, commit)
	c.finish(aborted, abort)
	c.transact(open, t, 0, 0)
	c.fill(t, 0, batch(50))
	return t, open
}

func fetchInTransactions(c *client) {
	t, open := c.interleaved()
	c.look("uncommitted", fetch(t, 0, 0))
	c.look("committed", committedOnly(fetch(t, 0, 0)))
	c.look("from inside an abort", committedOnly(fetch(t, 2, 0)))
	c.look("from the abort's marker", committedOnly(fetch(t, 4, 0)))
	c.look("short of the abort's marker", with(committedOnly(fetch(t, 0, 0)), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
	c.look("at the open one", committedOnly(fetch(t, 5, 0)))
	c.look("past the open one", committedOnly(fetch(t, 6, 0)))
	ask[*kmsg.DeleteRecordsResponse](c, deleteRecords(t, 0, 2))
	c.look("the rest of an abort", committedOnly(fetch(t, 2, 0)))
	ask[*kmsg.DeleteRecordsResponse](c, deleteRecords(t, 0, 6))
	c.look("the start has passed the open one", committedOnly(fetch(t, 6, 0)))
	c.finish(open, abort)
	c.look("all is decided", committedOnly(fetch(t, 6, 0)))
}

func listOffsetsInTransactions(c *client) {
	t, _ := c.interleaved()
	committed := func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }
	c.step("end of an open transaction", listOffsets(t, 0, -1, -1))
	c.step("stable end", with(listOffsets(t, 0, -1, -1), committed))
	c.step("stable start", with(listOffsets(t, 0, -1, -2), committed))

	// Markers have the time of day, so a search by time needs a partition without any.
	undecided := c.topic("undecided", 1, forever, oneSegment)
	c.transact(c.producer("p", aMinute), undecided, 0, 0)
	c.step("time in an open transaction", listOffsets(undecided, 0, -1, 0))
	c.step("stable time", with(listOffsets(undecided, 0, -1, 0), committed))
}

func (c *client) describe(step string, names ...string) {
	resp := ask[*kmsg.DescribeTransactionsResponse](c, describeTransactions(names...))
	for _, state := range resp.TransactionStates {
		for _, t := range state.Topics {
			slices.Sort(t.Partitions)
		}
	}
	c.note(step, resp)
}

func describeTransactionsScenario(c *client) {
	t, p := c.topic("t", 2, forever, oneSegment), c.producer("p", aMinute)
	c.describe("empty", p.name)
	c.transact(p, t, 0, 0)
	c.transact(p, t, 1, 0)
	c.describe("ongoing", p.name)
	p = c.finish(p, commit)
	c.describe("committed", p.name)
	c.transact(p, t, 0, 0)
	c.finish(p, abort)
	c.describe("aborted", p.name)
	c.producer("p", 5000)
	c.describe("taken over", p.name)
	c.describe("unknown", c.name("none"), "")
}

func listTransactionsScenario(c *client) {
	type request = *kmsg.ListTransactionsRequest
	_, open := c.interleaved()
	c.producer("idle", aMinute)
	list := func(step string, edit func(request)) {
		resp := ask[*kmsg.ListTransactionsResponse](c, with(kmsg.NewPtrListTransactionsRequest(), edit))
		type listed = kmsg.ListTransactionsResponseTransactionState
		resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(s listed) bool { return !strings.HasPrefix(s.TransactionalID, c.prefix) })
		slices.SortFunc(resp.TransactionStates, func(a, b listed) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
		c.note(step, resp)
	}
	list("all", func(request) {})
	list("by state", func(r request) { r.StateFilters = []string{"Ongoing", "Empty"} })
	list("unknown state", func(r request) { r.StateFilters = []string{"ongoing"} })
	list("by producer", func(r request) { r.ProducerIDFilters = []int64{open.id} })
	list("older than an hour", func(r request) { r.DurationFilterMillis = 3_600_000 })
	list("by pattern", func(r request) { r.TransactionalIDPattern = new(".*ted") })
	list("a pattern matches the whole id", func(r request) { r.TransactionalIDPattern = new("open") })
	list("bad pattern", func(r request) { r.TransactionalIDPattern = new("(") })
}

func (c *client) describeProducers(step string, t topic, partition int32) {
	resp := ask[*kmsg.DescribeProducersResponse](c, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{partition}}},
	})
	slices.SortFunc(resp.Topics[0].Partitions[0].ActiveProducers, func(a, b kmsg.DescribeProducersResponseTopicPartitionActiveProducer) int {
		return cmp.Compare(a.ProducerID, b.ProducerID)
	})
	c.note(step, resp)
}

func describeProducersScenario(c *client) {
	t, _ := c.interleaved()
	c.describeProducers("three", t, 0)
	c.describeProducers("none", c.topic("empty", 1), 0)
	c.describeProducers("unknown topic", c.missing(), 0)
	c.describeProducers("unknown partition", t, 1)
}

func writeTxnMarkersScenario(c *client) {
	mark := func(step string, p producer, t topic, partition int32, outcome bool) {
		c.step(step, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: p.epoch, Committed: outcome,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{partition}}},
		}}})
	}
	t, zombie, p := c.topic("t", 2, forever, oneSegment), c.producer("p", aMinute), c.producer("p", aMinute)
	c.transact(p, t, 0, 0)
	c.transact(p, t, 1, 0)
	mark("unknown topic", p, c.missing(), 0, abort)
	mark("unknown partition", p, t, 2, abort)
	mark("old epoch", zombie, t, 0, abort)
	mark("abort", p, t, 0, abort)
	c.look("result", committedOnly(fetch(t, 0, 0)))
	mark("commit", p, t, 1, commit)
}
