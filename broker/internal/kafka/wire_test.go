package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func frameOf(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// parseFrame does to a frame all that a session does before it serves it.
func parseFrame(t table, frame []byte) (request, error) {
	if len(frame) < prefixSize {
		return request{}, errProtocol
	}
	h, _, err := t.parsePrefix(frame[:prefixSize])
	if err != nil {
		return request{}, err
	}
	if h.size > len(frame) {
		return request{}, errProtocol
	}
	_, body, err := splitFrame(h, frame[:h.size])
	return request{h, body}, err
}

func sampleProduce(version int16) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 9, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: []byte("x")}, {Partition: 1}}},
		{Topic: "none", TopicID: [16]byte{2}},
		{Topic: "b", TopicID: [16]byte{3}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 300)}}},
	}}
	req.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("later"))
	return req
}

// checkProduce holds parseProduce to kmsg's reading of the same bytes.
func checkProduce(t *testing.T, r request, got *production) {
	decoded, err := r.decode()
	if err != nil {
		return // kmsg is stricter about a few lengths
	}
	want, batches := decoded.(*kmsg.ProduceRequest), got.batches
	if got.acks != want.Acks || got.timeoutMillis != want.TimeoutMillis || got.transactional != (want.TransactionID != nil) || len(got.topics) != len(want.Topics) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for i, topic := range want.Topics {
		if g := got.topics[i]; g.ref.name != topic.Topic || g.ref.id != topic.TopicID || g.batches != len(topic.Partitions) {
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

func TestEveryAdvertisedVersionParses(t *testing.T) {
	table := newTable()
	for _, e := range table {
		for version := int16(0); e != nil && version <= e.max+1; version++ {
			req := e.key.Request()
			if e.key == kmsg.Produce {
				req = sampleProduce(version)
			}
			req.SetVersion(version)
			r, err := parseFrame(table, frameOf(req, 1))
			if !e.serves(version) {
				if e.key != kmsg.ApiVersions && !errors.Is(err, errProtocol) {
					t.Errorf("%s v%d is not served, but the error is %v", e.key.Name(), version, err)
				}
				continue
			}
			if err == nil {
				_, err = r.decode()
			}
			if err != nil || !bytes.Equal(r.body, req.AppendTo(nil)) {
				t.Fatalf("%s v%d: body %x, error %v", e.key.Name(), version, r.body, err)
			}
			if e.key == kmsg.Produce {
				p, err := parseProduce(r)
				if err != nil {
					t.Fatalf("v%d: %v", version, err)
				}
				checkProduce(t, r, p)
			}
		}
	}
}

func TestProduceNamesBoundedPartitions(t *testing.T) {
	req := sampleProduce(9)
	req.Topics[1].Partitions = make([]kmsg.ProduceRequestTopicPartition, maxPartitionsPerRequest)
	r, err := parseFrame(newTable(), frameOf(req, 1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := parseProduce(r); !errors.Is(err, errProtocol) {
		t.Fatalf("got %v", err)
	}
}

func FuzzFrame(f *testing.F) {
	table := newTable()
	for _, e := range table {
		if e != nil {
			for _, version := range []int16{e.min, e.max} {
				req := e.key.Request()
				req.SetVersion(version)
				f.Add(frameOf(req, 1)[4:])
			}
		}
	}
	f.Add(frameOf(sampleProduce(7), 1)[4:])
	f.Add(frameOf(sampleProduce(13), 1)[4:])
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, _ = parseFrame(table, frame) // with whatever size it claims
		r, err := parseFrame(table, append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		if err == nil && r.key == kmsg.Produce {
			var p *production
			if p, err = parseProduce(r); err == nil {
				checkProduce(t, r, p)
			}
		} else if err == nil && table.find(r.key).serves(r.version) {
			_, err = r.decode()
		}
		if err != nil && !errors.Is(err, errProtocol) {
			t.Fatalf("%v is not marked as the client's fault", err)
		}
	})
}

func TestFetchResponseIsKmsgs(t *testing.T) {
	e := newTable().find(kmsg.Fetch)
	for version := e.min; version <= e.max; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			h := header{key: kmsg.Fetch, version: version, correlationID: 5, flexible: version >= e.flexibleFrom}
			results := []fetchResult{
				{index: 1, highWatermark: 9, logStart: 2, leader: -1, leaderEpoch: -1, records: []byte("copied")},
				{index: 0, highWatermark: 7, leader: -1, leaderEpoch: -1, records: bytes.Repeat([]byte("spliced"), minSplice)},
				{index: 2, code: 6, highWatermark: -1, logStart: -1, leader: -1, leaderEpoch: -1},
			}
			want := &kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{{Topic: "t", TopicID: [16]byte{1}}}}
			var brokers []broker
			if version >= 16 {
				results[2].leader, results[2].leaderEpoch = 3, 8
				brokers = []broker{{3, "three", 9092, new("rack")}, {4, "four", 9093, nil}}
			}
			for _, b := range brokers {
				want.Brokers = append(want.Brokers, kmsg.FetchResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
			}

			got, reference := &output{bytes: []byte("earlier")}, &output{bytes: []byte("earlier")}
			w := beginFetchResponse(h, got, 1)
			w.beginTopic("t", [16]byte{1}, len(results))
			for _, r := range results {
				w.partition(r)
				p := kmsg.NewFetchResponseTopicPartition()
				p.Partition, p.ErrorCode, p.RecordBatches = r.index, r.code, append([]byte{}, r.records...)
				p.HighWatermark, p.LastStableOffset, p.LogStartOffset = r.highWatermark, r.highWatermark, r.logStart
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = r.leader, r.leaderEpoch
				p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
				want.Topics[0].Partitions = append(want.Topics[0].Partitions, p)
			}
			w.endTopic()
			w.end(brokers)
			if err := reference.add(h, want); err != nil {
				t.Fatal(err)
			}
			if len(got.splices) != 1 || !bytes.Equal(bytes.Join(got.pieces(), nil), reference.bytes) {
				t.Errorf("with %d splices, the bytes around them are\n%x", len(got.splices), got.bytes)
			}
		})
	}
}
