package txns_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

const id = "ledger"

// producer speaks either protocol to a cluster of one node, about partition 0 of a topic.
type producer struct {
	*kafkatest.Conn
	record.Producer
	topic  kafkatest.Topic
	kip890 bool
}

func newProducer(t *testing.T, kip890 bool) *producer {
	c := kafkatest.StartNodes(t, 1)[0]
	p := &producer{Conn: c, topic: c.Create("t", nil, []int32{1}), kip890: kip890}
	for kind := range int8(2) {
		find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: id, CoordinatorType: kind}
		kafkatest.WantCode(t, "find", kafkatest.Ask[*kmsg.FindCoordinatorResponse](c, find).ErrorCode, nil)
	}
	p.init()
	return p
}

func inBoth(t *testing.T, test func(*testing.T, *producer)) {
	t.Parallel()
	t.Run("old", func(t *testing.T) { test(t, newProducer(t, false)) })
	t.Run("KIP-890", func(t *testing.T) { test(t, newProducer(t, true)) })
}

// version picks one by the producer's protocol.
func (p *producer) version(old, kip890 int16) int16 {
	if p.kip890 {
		return kip890
	}
	return old
}

func (p *producer) init() {
	req := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new(id), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
	resp := kafkatest.Ask[*kmsg.InitProducerIDResponse](p.Conn, req)
	kafkatest.WantCode(p.T, "init", resp.ErrorCode, nil)
	p.Producer = record.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
}

func (p *producer) add(topics ...string) []kmsg.AddPartitionsToTxnResponseTopic {
	req := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: id, ProducerID: p.ID, ProducerEpoch: p.Epoch}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: name, Partitions: []int32{0}})
	}
	return kafkatest.Ask[*kmsg.AddPartitionsToTxnResponse](p.Conn, req).Topics
}

func (p *producer) send(version int16, value string) int16 {
	batch := record.BuildInTransaction(p.Producer, []record.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte(value)}})
	req := p.topic.Produce(0, batch)
	req.Version, req.TransactionID = version, new(id)
	return p.Produce(req).ErrorCode
}

func (p *producer) write(value string) {
	p.T.Helper()
	if !p.kip890 {
		kafkatest.WantCode(p.T, "add", p.add("t")[0].Partitions[0].ErrorCode, nil)
	}
	kafkatest.WantCode(p.T, "produce", p.send(p.version(9, 13), value), nil)
	p.Sequence++
}

func (p *producer) tryEnd(version int16, commit bool) *kmsg.EndTxnResponse {
	req := &kmsg.EndTxnRequest{Version: version, TransactionalID: id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: commit}
	return kafkatest.Ask[*kmsg.EndTxnResponse](p.Conn, req)
}

func (p *producer) end(commit bool) {
	p.T.Helper()
	resp := p.tryEnd(p.version(3, 5), commit)
	kafkatest.WantCode(p.T, "end", resp.ErrorCode, nil)
	if p.kip890 {
		p.Producer = record.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
	}
}

func (p *producer) describe() kmsg.DescribeTransactionsResponseTransactionState {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}
	return kafkatest.Ask[*kmsg.DescribeTransactionsResponse](p.Conn, req).TransactionStates[0]
}

func (p *producer) awaitMarkers() {
	await.Eventually(p.T, "the transaction is complete", func() bool { return strings.HasPrefix(p.describe().State, "Complete") })
}

// read describes what a client gets at an isolation level, with a marker as a dot.
func (p *producer) read(isolation int8) string {
	req := p.topic.Fetch(0, 0)
	req.IsolationLevel, req.MaxWaitMillis = isolation, 0
	got := p.Fetch(req)[0]
	text := fmt.Sprintf("stable %d of %d:", got.LastStableOffset, got.HighWatermark)
	for b := range record.Batches(got.RecordBatches).All() {
		_ = b.Each(func(r record.Record) error {
			if b.Control() {
				r.Value = []byte(".")
			}
			text += " " + string(r.Value)
			return nil
		})
	}
	for _, a := range got.AbortedTransactions {
		text += fmt.Sprintf(", aborted from %d", a.FirstOffset)
	}
	return text
}

func (p *producer) expect(isolation int8, want string) {
	p.T.Helper()
	if got := p.read(isolation); got != want {
		p.T.Fatalf("got %q, want %q", got, want)
	}
}

func (p *producer) listOffset(isolation int8, timestamp int64) int64 {
	partitions := []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp, CurrentLeaderEpoch: -1}}
	req := &kmsg.ListOffsetsRequest{Version: 7, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: partitions}}}
	return kafkatest.Ask[*kmsg.ListOffsetsResponse](p.Conn, req).Topics[0].Partitions[0].Offset
}

// The open transaction is Redpanda's 3036.
func TestReadersGetOnlyWhatIsDecidedAndAreToldOfAborts(t *testing.T) {
	inBoth(t, func(t *testing.T, p *producer) {
		p.write("a")
		p.expect(1, "stable 0 of 1:")
		if latest, byTime := p.listOffset(1, -1), p.listOffset(1, 0); latest != 0 || byTime != -1 || p.listOffset(0, -1) != 1 {
			t.Errorf("the offsets are %d and %d", latest, byTime)
		}
		p.end(true)
		p.write("b")
		p.end(false)
		p.write("c")
		p.expect(1, "stable 4 of 5: a . b ., aborted from 2")
		p.expect(0, "stable 4 of 5: a . b . c")
	})
}

func TestAWaitingFetchWakesForTheMarker(t *testing.T) {
	p := newProducer(t, true)
	p.write("a")
	reader, req := p.Another(), p.topic.Fetch(0, 0)
	req.IsolationLevel = 1
	reader.Send(req)
	p.end(true)
	if got := kafkatest.Receive[*kmsg.FetchResponse](reader, req).Topics[0].Partitions[0]; got.LastStableOffset != 2 || len(got.RecordBatches) == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestABatchThatWasNotAddedIsRefusedInItsClientsWords(t *testing.T) {
	p := newProducer(t, false)
	kafkatest.WantCode(t, "v10", p.send(10, "a"), kerr.InvalidTxnState)
	kafkatest.WantCode(t, "v11", p.send(11, "a"), kerr.TransactionAbortable)
	added := p.add("t", "missing", metadata.OffsetsTopic)
	for i, want := range []*kerr.Error{kerr.OperationNotAttempted, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed} {
		kafkatest.WantCode(t, added[i].Topic, added[i].Partitions[0].ErrorCode, want)
	}
	p.expect(0, "stable 0 of 0:")
}

func TestASuccessorFencesAndAborts(t *testing.T) {
	inBoth(t, func(t *testing.T, p *producer) {
		p.write("a")
		zombie := *p
		p.init()
		kafkatest.WantCode(t, "produce", zombie.send(p.version(9, 13), "z"), kerr.InvalidProducerEpoch)
		kafkatest.WantCode(t, "end", zombie.tryEnd(p.version(3, 5), true).ErrorCode, kerr.ProducerFenced)
		kafkatest.WantCode(t, "an old end", zombie.tryEnd(1, true).ErrorCode, kerr.InvalidProducerEpoch)
		p.expect(1, "stable 2 of 2: a ., aborted from 0")
	})
}

func (p *producer) commitOffset(offset int64) int16 {
	topics := []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
	req := &kmsg.TxnOffsetCommitRequest{
		Version: p.version(3, 5), TransactionalID: id, Group: "g", ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1, Topics: topics,
	}
	return kafkatest.Ask[*kmsg.TxnOffsetCommitResponse](p.Conn, req).Topics[0].Partitions[0].ErrorCode
}

func (p *producer) stableOffset() kmsg.OffsetFetchResponseTopicPartition {
	req := &kmsg.OffsetFetchRequest{Version: 7, Group: "g", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	return kafkatest.Ask[*kmsg.OffsetFetchResponse](p.Conn, req).Topics[0].Partitions[0]
}

func TestOffsetsCommitWithTheirTransaction(t *testing.T) {
	inBoth(t, func(t *testing.T, p *producer) {
		for offset, commit := range []bool{true, false} {
			if !p.kip890 {
				kafkatest.WantCode(t, "before the add", p.commitOffset(9), kerr.InvalidTxnState)
				add := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: id, ProducerID: p.ID, ProducerEpoch: p.Epoch, Group: "g"}
				kafkatest.WantCode(t, "add", kafkatest.Ask[*kmsg.AddOffsetsToTxnResponse](p.Conn, add).ErrorCode, nil)
			}
			kafkatest.WantCode(t, "commit", p.commitOffset(int64(offset)), nil)
			kafkatest.WantCode(t, "fetch", p.stableOffset().ErrorCode, kerr.UnstableOffsetCommit)
			p.end(commit)
			p.awaitMarkers()
			if got := p.stableOffset(); got.ErrorCode != 0 || got.Offset != 0 {
				t.Fatalf("got %+v", got)
			}
		}
	})
}

func TestADeletedTopicCountsAsMarked(t *testing.T) {
	p := newProducer(t, true)
	p.write("a")
	kafkatest.Ask[*kmsg.DeleteTopicsResponse](p.Conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}, TimeoutMillis: 10_000})
	p.end(true)
	p.awaitMarkers()
}

func TestAnOperatorFindsAnOpenTransactionAndAbortsIt(t *testing.T) {
	p := newProducer(t, false)
	p.write("a")
	list := &kmsg.ListTransactionsRequest{Version: 2, StateFilters: []string{"Ongoing", "open"}, DurationFilterMillis: -1, TransactionalIDPattern: new("led.*")}
	listed := kafkatest.Ask[*kmsg.ListTransactionsResponse](p.Conn, list)
	if len(listed.TransactionStates) != 1 || len(listed.UnknownStateFilters) != 1 {
		t.Errorf("the list is %+v", listed)
	}
	if d := p.describe(); d.State != "Ongoing" || len(d.Topics) != 1 || d.StartTimestamp <= 0 {
		t.Errorf("it is %+v", d)
	}
	describe := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	active := kafkatest.Ask[*kmsg.DescribeProducersResponse](p.Conn, describe).Topics[0].Partitions[0].ActiveProducers
	if len(active) != 1 || active[0].ProducerID != p.ID || active[0].CurrentTxnStartOffset != 0 {
		t.Errorf("the producers are %+v", active)
	}
	mark := func(epoch int16, commit bool) int16 {
		topics := []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}}
		markers := []kmsg.WriteTxnMarkersRequestMarker{{ProducerID: p.ID, ProducerEpoch: epoch, Committed: commit, Topics: topics}}
		resp := kafkatest.Ask[*kmsg.WriteTxnMarkersResponse](p.Conn, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: markers})
		return resp.Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	kafkatest.WantCode(t, "a commit", mark(p.Epoch, true), kerr.InvalidRequest)
	kafkatest.WantCode(t, "another epoch", mark(p.Epoch+1, false), kerr.InvalidProducerEpoch)
	kafkatest.WantCode(t, "an abort", mark(p.Epoch, false), nil)
	p.expect(1, "stable 2 of 2: a ., aborted from 0")
}
