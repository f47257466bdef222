package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// errUnacknowledged closes the connection: nothing else tells such a producer to look for the leader.
var errUnacknowledged = errors.New("a write with acks=0 failed")

// production is a Produce request, from its appends to its answer.
type production struct {
	srv           *Server
	version       int16
	transactional bool
	acks          int16
	timeoutMillis int32
	topics        []producedTopic
	batches       []producedBatch // of all topics, in order

	arrived time.Time
	bounded context.Context
	cancel  context.CancelFunc
}

type producedTopic struct {
	ref     topicRef
	batches int
}

type producedBatch struct {
	topic int // index into topics
	index int32
	raw   []byte // part of the frame, until it is appended

	id         ids.Partition
	write      replication.Write
	appendTime int64
	logStart   ids.Offset
	err        error
}

// parseProduce is not left to kmsg, which would turn 100 MiB of empty entries into gigabytes.
func parseProduce(req request) (*production, error) {
	p, r := &production{version: req.version}, kbin.Reader{Src: req.body}
	length, text, blob := r.ArrayLen, r.String, r.NullableBytes
	endOfStruct := func() {}
	if req.flexible {
		length, text, blob = r.CompactArrayLen, r.CompactString, r.CompactNullableBytes
		endOfStruct = func() { skipTags(&r) }
		p.transactional = r.CompactNullableString() != nil
	} else if req.version >= 3 {
		p.transactional = r.NullableString() != nil
	}
	p.acks, p.timeoutMillis = r.Int16(), r.Int32()
	for topics := length(); topics > 0 && r.Ok(); topics-- {
		t := producedTopic{ref: topicRef{byID: req.version >= 13}}
		if t.ref.byID {
			t.ref.id = r.Uuid()
		} else {
			t.ref.name = text()
		}
		t.batches = max(int(length()), 0)
		if max(len(p.topics)+1, len(p.batches)+t.batches) > maxPartitionsPerRequest {
			return nil, req.tooManyPartitions()
		}
		for i := 0; i < t.batches && r.Ok(); i++ {
			p.batches = append(p.batches, producedBatch{topic: len(p.topics), index: r.Int32(), raw: blob()})
			endOfStruct()
		}
		p.topics = append(p.topics, t)
		endOfStruct()
	}
	endOfStruct()
	if err := r.Complete(); err != nil {
		return nil, req.malformed(err)
	}
	return p, nil
}

// produce appends every batch before the connection's next request is read.
// Only the wait for the disk and the replicas is left to the reply.
func (s *session) produce(ctx context.Context, req request) (reply, error) {
	p, err := parseProduce(req)
	if err != nil {
		return nil, err
	}
	var refused error
	switch {
	case req.version < 3:
		refused = refuse(kerr.UnsupportedVersion, "Produce v%d is older than Kafka 0.11", req.version)
	case p.acks < -1 || p.acks > 1:
		refused = refuse(kerr.InvalidRequiredAcks, "acks must be 0, 1 or all, not %d", p.acks)
	case p.transactional:
		refused = s.refuseTransactions()
	}
	p.srv, p.arrived = s.Server, time.Now()
	p.bounded, p.cancel = within(ctx, p.timeoutMillis)
	find := s.lookup(opWrite)
	for i := range p.batches {
		b := &p.batches[i]
		if b.err = refused; refused == nil {
			b.err = p.append(&find, b)
		}
		b.raw = nil
	}
	if p.acks != 0 {
		return p, nil
	}
	p.cancel()
	for _, b := range p.batches {
		if b.err != nil {
			return nil, fmt.Errorf("%w: %w", errUnacknowledged, b.err)
		}
	}
	return nil, nil
}

func (p *production) append(find *lookup, b *producedBatch) error {
	t, partition, err := find.partition(p.bounded, p.topics[b.topic].ref, b.index)
	if err != nil {
		return err
	}
	if t.Internal() {
		return refuse(kerr.InvalidTopicException, "only ebb writes to %s", t.Name)
	}
	b.id = partition.ID
	led, err := p.srv.cfg.Replicas.Leader(p.bounded, b.id, ids.NoEpoch)
	if err != nil {
		return err
	}
	// Producers retry what is called corrupt, and this would be as short again.
	if len(b.raw) < record.HeaderSize || int64(binary.BigEndian.Uint32(b.raw[8:])) > int64(len(b.raw)-12) {
		return refuse(kerr.InvalidRecord, "%d bytes are not a whole batch", len(b.raw))
	}
	// To Validate a limit of zero is none; to a topic it is the strictest.
	rules := record.Rules{MaxBytes: max(int(t.Config.MaxMessageBytes), 1), RequireKeys: t.Config.Compact, Now: p.arrived}
	if !t.Config.LogAppendTime {
		rules.MaxAhead, rules.MaxBehind = max(t.Config.MaxAhead, time.Millisecond), max(t.Config.MaxBehind, time.Millisecond)
	}
	batch, err := record.Validate(b.raw, rules)
	switch {
	case err != nil:
		return err
	case batch.Transactional():
		return refuse(kerr.InvalidRecord, "ebb does not support transactions")
	case batch.Codec() == record.Zstd && p.version < 7:
		return refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7 or later")
	}
	if b.appendTime = record.NoTimestamp; t.Config.LogAppendTime {
		b.appendTime = time.Now().UnixMilli()
		batch.SetLogAppendTime(b.appendTime)
	}
	offsets, _ := led.Offsets() // Produce reports a lost leadership
	b.logStart = offsets.Start
	b.write, err = led.Produce(p.bounded, batch, p.acks == -1)
	return err
}

func (p *production) ready() bool {
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil && !b.write.Done() {
			return false
		}
	}
	return true
}

func (p *production) finish(_ context.Context, h header, out *output) error {
	defer p.cancel()
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil {
			b.err = b.write.Wait(p.bounded)
		}
	}
	now := time.Now()
	p.srv.produceTimes.record(now, now.Sub(p.arrived))
	return out.add(h, p.response())
}

func (p *production) response() *kmsg.ProduceResponse {
	resp := &kmsg.ProduceResponse{Version: p.version, Topics: make([]kmsg.ProduceResponseTopic, len(p.topics))}
	results := make([]kmsg.ProduceResponseTopicPartition, len(p.batches))
	hints := p.srv.hints()
	for i := range p.batches {
		b, r := &p.batches[i], &results[i]
		r.Default()
		if r.Partition = b.index; b.err == nil {
			r.BaseOffset, r.LogAppendTime, r.LogStartOffset = int64(b.write.Base), b.appendTime, int64(b.logStart)
			continue
		}
		r.ErrorCode, r.ErrorMessage = p.srv.status(b.err)
		r.ErrorCode, r.BaseOffset = produceCode(r.ErrorCode, p.version), -1
		if p.version >= 10 {
			r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch = hints.leader(r.ErrorCode, b.id)
		}
	}
	for i, t := range p.topics {
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.ref.name, TopicID: t.ref.id, Partitions: results[:t.batches]}
		results = results[t.batches:]
	}
	for _, b := range hints.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
	}
	return resp
}
