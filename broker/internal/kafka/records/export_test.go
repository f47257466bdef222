package records

import (
	"bytes"
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// The tests that need the real table or a rig are in package records_test, since both import this package.

const (
	MaxHold                 = maxHold
	MaxHoldOfOthers         = maxHoldOfOthers
	Glance                  = glance
	MaxPartitionsPerRequest = maxPartitionsPerRequest
)

type Writer = writer

func (p *Produce) SetWriter(find func(context.Context, time.Time, ids.Partition) (Writer, error)) {
	p.writer = find
}

// CheckProduce holds parseProduce to kmsg's reading of the same bytes. It returns the error of parseProduce.
func CheckProduce(t *testing.T, r conn.Request) error {
	got, err := parseProduce(r)
	if err == nil {
		compareProduce(t, r, got)
	}
	return err
}

func compareProduce(t *testing.T, r conn.Request, got *production) {
	want, err := conn.Decode[*kmsg.ProduceRequest](r)
	if err != nil {
		return // kmsg is stricter about a few lengths
	}
	batches := got.batches
	if got.acks != want.Acks || got.timeoutMillis != want.TimeoutMillis ||
		!reflect.DeepEqual(got.transactionalID, want.TransactionID) || len(got.topics) != len(want.Topics) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for i, topic := range want.Topics {
		if g := got.topics[i]; g.ref.Name != topic.Topic || g.ref.ID != topic.TopicID || g.batches != len(topic.Partitions) {
			t.Fatalf("topic %d: got %+v, want %+v", i, g, topic)
		}
		for _, p := range topic.Partitions {
			if b := batches[0]; b.topic != i || b.index != p.Partition || !bytes.Equal(b.raw, p.Records) {
				t.Fatalf("topic %d: got %+v, want %+v", i, b, p)
			}
			batches = batches[1:]
		}
	}
}

// CheckFetchResponse holds fetchWriter to kmsg's encoding of the same response.
func CheckFetchResponse(t *testing.T, h conn.Header) {
	aborts := []logstate.Abort{{Producer: 5, First: 3}, {Producer: 4, First: 6}}
	results := []fetchResult{
		{index: 1, highWatermark: 9, stable: 8, aborts: aborts, logStart: 2, leader: -1, leaderEpoch: -1, records: []byte("copied")},
		{index: 0, highWatermark: 7, preferred: 4, leader: -1, leaderEpoch: -1, records: bytes.Repeat([]byte("spliced"), conn.MinSplice)},
		{index: 2, code: 6, preferred: -1, highWatermark: -1, logStart: -1, leader: -1, leaderEpoch: -1},
	}
	want := &kmsg.FetchResponse{Version: h.Version, SessionID: 77, Topics: []kmsg.FetchResponseTopic{{Topic: "t", TopicID: [16]byte{1}}}}
	var brokers []lookup.Broker
	if h.Version >= 16 {
		results[2].leader, results[2].leaderEpoch = 3, 8
		brokers = []lookup.Broker{{ID: 3, Host: "three", Port: 9092, Rack: new("rack")}, {ID: 4, Host: "four", Port: 9093}}
	}
	for _, b := range brokers {
		want.Brokers = append(want.Brokers, kmsg.FetchResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}

	got, reference := &conn.Output{Bytes: []byte("earlier")}, &conn.Output{Bytes: []byte("earlier")}
	w := beginFetchResponse(h, got, want.SessionID, 1)
	w.beginTopic("t", [16]byte{1}, len(results))
	for _, r := range results {
		w.partition(r)
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.ErrorCode, p.RecordBatches = r.index, r.code, append([]byte{}, r.records...)
		p.HighWatermark, p.LastStableOffset, p.LogStartOffset = r.highWatermark, r.stable, r.logStart
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = r.leader, r.leaderEpoch
		p.PreferredReadReplica = r.preferred
		p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		for _, a := range r.aborts {
			aborted := kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: int64(a.First)}
			p.AbortedTransactions = append(p.AbortedTransactions, aborted)
		}
		want.Topics[0].Partitions = append(want.Topics[0].Partitions, p)
	}
	w.endTopic()
	w.end(brokers)
	if err := reference.Add(h, want); err != nil {
		t.Fatal(err)
	}
	const aroundOneSplice = 3
	pieces := got.Pieces()
	if len(pieces) != aroundOneSplice || !bytes.Equal(bytes.Join(pieces, nil), reference.Bytes) {
		t.Errorf("in %d pieces, the bytes around the splices are\n%x", len(pieces), got.Bytes)
	}
}
