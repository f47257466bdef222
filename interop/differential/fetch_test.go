//go:build differential

package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

var fetchDifferences = []*difference{
	{"A fetch limit inside a batch", kmsg.Fetch, `partition limit inside a batch: .*RecordBatches`, "173 bytes.*"},
}

func fetchScenario(c *client) {
	t := c.topic("t", 3, forever)
	c.fill(t, 0, batch(1, 2, 3), c.compressed(record.Gzip, 4, 5), batch(6))
	c.fill(t, 1, batch(1), batch(make([]int64, 200)...))
	type request = *kmsg.FetchRequest
	partitionMax := func(n int32) func(request) {
		return func(r request) {
			for i := range r.Topics[0].Partitions {
				r.Topics[0].Partitions[i].PartitionMaxBytes = n
			}
		}
	}
	c.step("all", fetch(t, 0, 0, 1, 2))
	c.step("request order", fetch(t, 0, 2, 1, 0))
	c.step("inside a batch", fetch(t, 4, 0))
	c.step("at the end", fetch(t, 6, 0))
	c.step("past the end", fetch(t, 7, 0))
	c.step("negative offset", fetch(t, -1, 0))
	c.step("read committed", with(fetch(t, 0, 0, 2), func(r request) { r.IsolationLevel = 1 }))
	c.step("partition limit of 1", with(fetch(t, 0, 2, 0, 1), partitionMax(1)))
	c.step("partition limit of 0", with(fetch(t, 0, 0), partitionMax(0)))
	c.step("partition limit of a batch", with(fetch(t, 0, 0), partitionMax(int32(len(batch(1, 2, 3))))))
	c.step("partition limit inside a batch", with(fetch(t, 0, 1), partitionMax(1000)))
	c.step("response limit of 1", with(fetch(t, 0, 1, 0), func(r request) { r.MaxBytes = 1 }))
	c.step("wait in vain", with(fetch(t, 6, 0), func(r request) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))
	c.step("too few bytes", with(fetch(t, 0, 0), func(r request) { r.MinBytes, r.MaxWaitMillis = 1<<19, 20 }))
	c.step("unknown topic", fetch(c.missing(), 0, 0))
	c.step("unknown partition", with(fetch(t, 0, 2, 3), func(r request) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))
	c.step("no topics", with(fetch(t, 0), func(r request) { r.Topics, r.MinBytes, r.MaxWaitMillis = nil, 1, math.MaxInt32 }))
	c.step("right epoch", with(fetch(t, 0, 0), func(r request) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = 0 }))
	c.step("future epoch", with(fetch(t, 0, 0), func(r request) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = 9 }))
	c.step("unknown session", with(fetch(t, 0, 0), func(r request) { r.SessionID, r.SessionEpoch = 77, 1 }))

	c.note("woken", c.wokenFetch(t, 2))

	ask[*kmsg.DeleteRecordsResponse](c, deleteRecords(t, 0, 4))
	c.step("before the start", fetch(t, 3, 0))
	c.step("at the start", fetch(t, 4, 0))
	fetchInTransactions(c)
	fetchInSession(c)
}

// fetchInSession follows one session. Versions that have none answer each request in full.
func fetchInSession(c *client) {
	t := c.topic("session", 3, forever)
	c.fill(t, 0, batch(1), batch(2))
	var id, epoch int32
	// The ids are random, so the transcript only says whether there is one.
	step := func(name string, req *kmsg.FetchRequest) {
		req.SessionID, req.SessionEpoch = id, epoch
		resp := ask[*kmsg.FetchResponse](c, req)
		if resp.SessionID != 0 {
			id = resp.SessionID
			epoch++
			resp.SessionID = 1
		}
		c.note("session, "+name, resp)
	}
	forgetting := func(partitions ...int32) *kmsg.FetchRequest {
		req := fetch(t, 0)
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
		return req
	}
	oneBatch := func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }

	step("opened", fetch(t, 0, 0, 1))
	step("offset not moved", fetch(t, 0))
	step("no news", fetch(t, 2, 0))
	step("wait in vain", with(fetch(t, 0), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 20 }))
	step("partition added", fetch(t, 0, 2))
	c.fill(t, 1, batch(1), batch(2))
	c.fill(t, 2, batch(1), batch(2))
	step("first turn", with(fetch(t, 0), oneBatch))
	step("second turn", with(fetch(t, 1, 1), oneBatch))
	step("caught up", fetch(t, 2, 1, 2))
	ask[*kmsg.DeleteRecordsResponse](c, deleteRecords(t, 0, 1))
	step("new start", fetch(t, 0))
	step("error", fetch(t, 9, 0))
	step("error again", fetch(t, 0))
	step("after the error", fetch(t, 2, 0))
	step("unknown partition", fetch(t, 0, 7))
	c.fill(t, 1, batch(3))
	step("forgotten", forgetting(1, 7))

	epoch++
	step("wrong epoch", fetch(t, 0))
	epoch--
	step("right epoch", fetch(t, 0))
	step("all forgotten", forgetting(0, 2))
	step("after that", fetch(t, 0))

	epoch = 0
	step("opened again", fetch(t, 2, 0))
	epoch = -1
	step("closed", fetch(t, 2, 0))
	epoch = 1
	step("after the close", fetch(t, 0))
}

// wokenFetch returns the answer to a fetch that waits for the first batch of an empty partition.
func (c *client) wokenFetch(t topic, partition int32) *kmsg.FetchResponse {
	req := fetch(t, 0, partition)
	req.MinBytes, req.MaxWaitMillis = 1, math.MaxInt32
	waiter := c.other()
	waiter.send(req)
	c.fill(t, partition, batch(1))
	woken, answered := waiter.receive(req).(*kmsg.FetchResponse)
	if !answered {
		c.t.Fatalf("%s hung up on a waiting fetch", c.address)
	}
	if c.isKafka {
		// Kafka notes these offsets before it reads (Partition.readRecords), so a write in between leaves them behind the records.
		// No request tells whether a fetch is waiting yet. ebb must always give what Kafka gives without that race.
		settled := ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0]
		raced := &woken.Topics[0].Partitions[0]
		raced.HighWatermark, raced.LastStableOffset = settled.HighWatermark, settled.LastStableOffset
	}
	return woken
}
