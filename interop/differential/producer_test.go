//go:build differential

package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

// lastOld has, for each API whose version picks the protocol of transactions, its last version before KIP-890.
var lastOld = map[kmsg.Key]int16{
	kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4,
	kmsg.InitProducerID: 4, kmsg.AddPartitionsToTxn: 3, kmsg.AddOffsetsToTxn: 4,
}

// isOld reports whether the version under test belongs to the old protocol.
func (c *client) isOld() bool {
	last, picks := lastOld[c.key]
	return picks && c.version <= last
}

// pickProtocol has the other APIs sent at versions that go with the one under test.
func (c *client) pickProtocol() {
	if !c.isOld() {
		return
	}
	c.common = maps.Clone(c.common)
	for key, last := range lastOld {
		api := c.common[key.Int16()]
		api.MaxVersion = last
		c.common[key.Int16()] = api
	}
}

// producer is one epoch of a transactional id. Its methods build requests.
type producer struct {
	name  string
	id    int64
	epoch int16
}

func (p producer) init(timeoutMillis int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &p.name, TransactionTimeoutMillis: timeoutMillis, ProducerID: p.id, ProducerEpoch: p.epoch}
}

func (p producer) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func (p producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

// produce writes one record.
func (p producer) produce(t topic, partition, sequence int32) *kmsg.ProduceRequest {
	req := produce(t, partition, record.BuildInTransaction(record.Producer{ID: p.id, Epoch: p.epoch, Sequence: sequence}, records(1)))
	req.TransactionID = &p.name
	return req
}

func (p producer) commitOffset(m member, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      t.name,
			TopicID:    t.id,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: 3, Metadata: new("note")}},
		}},
	}
}

func (p producer) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

func (p producer) at(epoch int16) producer { return producer{p.name, p.id, epoch} }
func (p producer) newcomer() producer      { return producer{p.name, -1, -1} }
func (p producer) stranger() producer      { return producer{p.name, p.id + 1_000_000, p.epoch} }
func (p producer) nameless() producer      { return producer{p.name + "-unknown", p.id, p.epoch} }

const commit, abort = true, false

// aMinute is a timeout that no scenario reaches.
const aMinute = 60_000

// producer starts a transactional id, or takes it over.
func (c *client) producer(name string, timeoutMillis int32) producer {
	resp := c.initWhenFree(c.plain(), producer{name: c.name(name)}.newcomer().init(timeoutMillis))
	if resp.ErrorCode != 0 {
		c.t.Fatalf("%s: starting %s: error %d", c.address, name, resp.ErrorCode)
	}
	return producer{c.name(name), resp.ProducerID, resp.ProducerEpoch}
}

// initWhenFree repeats the request as clients do. Kafka refuses it while it aborts what is open, where ebb holds it.
func (c *client) initWhenFree(on *client, req *kmsg.InitProducerIDRequest) (resp *kmsg.InitProducerIDResponse) {
	busy := []int16{kerr.ConcurrentTransactions.Code, kerr.CoordinatorLoadInProgress.Code, kerr.NotCoordinator.Code}
	c.until("the id is free", func() bool {
		resp = ask[*kmsg.InitProducerIDResponse](on, req)
		return !slices.Contains(busy, resp.ErrorCode)
	})
	return resp
}

// transact has a producer's transaction write one record, which the scenario needs.
func (c *client) transact(p producer, t topic, partition, sequence int32) {
	c.t.Helper()
	plain := c.plain()
	defer plain.close()
	if c.isOld() {
		ask[*kmsg.AddPartitionsToTxnResponse](plain, p.add(t, partition))
	}
	if code := ask[*kmsg.ProduceResponse](plain, p.produce(t, partition, sequence)).Topics[0].Partitions[0].ErrorCode; code != 0 {
		c.t.Fatalf("%s: %s writing to %s: error %d", c.address, p.name, t.name, code)
	}
}

// finish ends a transaction, waits for its markers, and returns the producer to go on with.
func (c *client) finish(p producer, outcome bool) producer {
	c.t.Helper()
	plain := c.plain()
	defer plain.close()
	if code := ask[*kmsg.EndTxnResponse](plain, p.end(outcome)).ErrorCode; code != 0 {
		c.t.Fatalf("%s: ending %s: error %d", c.address, p.name, code)
	}
	return c.completed(p)
}

// completed waits until a producer's transaction has all its markers, and returns the producer that then holds the id.
func (c *client) completed(p producer) producer {
	plain := c.plain()
	defer plain.close()
	c.until(p.name+" completes", func() bool {
		state := ask[*kmsg.DescribeTransactionsResponse](plain, describeTransactions(p.name)).TransactionStates[0]
		p.id, p.epoch = state.ProducerID, state.ProducerEpoch
		return strings.HasPrefix(state.State, "Complete")
	})
	return p
}

func describeTransactions(names ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}
}

// look notes a fetch from one partition. Batches are described, since their bytes hold producer ids and the times of markers.
func (c *client) look(step string, req *kmsg.FetchRequest) {
	resp := ask[*kmsg.FetchResponse](c, req)
	p := &resp.Topics[0].Partitions[0]
	var batches []string
	for rest := p.RecordBatches; len(rest) > 0; {
		var b kmsg.RecordBatch
		if err := b.ReadFrom(rest); err != nil {
			c.t.Fatal(err)
		}
		batches = append(batches, describeBatch(c, b))
		rest = rest[12+b.Length:]
	}
	p.RecordBatches = nil
	c.note(step, resp)
	c.note(step+", batches", batches)
}

func describeBatch(c *client, b kmsg.RecordBatch) string {
	var first kmsg.Record
	if err := first.ReadFrom(b.Records); err != nil {
		c.t.Fatal(err)
	}
	return fmt.Sprintf("offset %d, attributes %#x, epoch %d, sequence %d, key %q", b.FirstOffset, b.Attributes, b.ProducerEpoch, b.FirstSequence, first.Key)
}

func committedOnly(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.IsolationLevel = 1
	return req
}
