package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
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

// writer is what Produce needs of a partition that this node leads.
type writer interface {
	Offsets() (replication.Offsets, error)
	KnowsProducer(id int64) bool
	Produce(ctx context.Context, batch record.Batch, acksAll bool) (replication.Write, error)
}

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

	holds *holds
	// held counts the batches that wait in a line, and anyHeld says that some did.
	held    sync.WaitGroup
	anyHeld bool
	// recordErrors is how many bad records the answer names, and recordMemory pays for that.
	recordErrors int
	recordMemory []*lease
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
	stampTime  bool  // the topic has LogAppendTime
	line       *line // set if the batch was held
	bad        []record.BadRecord
	write      replication.Write
	appendTime int64
	logStart   ids.Offset
	err        error
}

// parseProduce is not left to kmsg, which would turn 100 MiB of empty entries into gigabytes.
func parseProduce(req request) (_ *production, err error) {
	defer contain(&err)
	p, r := &production{version: req.version}, kbin.Reader{Src: req.body}
	length, name, records := r.ArrayLen, r.String, r.NullableBytes
	endOfStruct := func() {}
	if req.flexible {
		length, name, records = r.CompactArrayLen, r.CompactString, r.CompactNullableBytes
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
			t.ref.name = name()
		}
		t.batches = max(int(length()), 0)
		if max(len(p.topics)+1, len(p.batches)+t.batches) > maxPartitionsPerRequest {
			return nil, req.tooManyPartitions()
		}
		for i := 0; i < t.batches && r.Ok(); i++ {
			p.batches = append(p.batches, producedBatch{topic: len(p.topics), index: r.Int32(), raw: records()})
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

// produce appends every batch before the connection's next request is read, or
// puts it in line if its partition is held. The wait for the disk and the replicas is left to the reply.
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
	p.srv, p.holds, p.arrived = s.Server, &s.holds, time.Now()
	p.bounded, p.cancel = within(ctx, p.timeoutMillis)
	find := s.lookup(opWrite)
	allHeld := true
	for i := range p.batches {
		b := &p.batches[i]
		err := refused
		if err == nil {
			err = p.check(&find, b)
		}
		if err == nil && !s.holds.has(b.id) {
			err = p.appendNow(b)
		} else if err == nil {
			err = errHeld
		}
		if errors.Is(err, errHeld) {
			s.hold(ctx, p, b)
			continue
		}
		p.settle(b, err)
		allHeld = false
	}
	if !allHeld {
		s.holds.hurry()
	}
	switch {
	case p.acks != 0:
		return p, nil
	case !p.anyHeld:
		return nil, p.finishUnacknowledged()
	}
	s.holds.unacknowledged = true
	s.holds.running.Go(func() {
		if err := p.finishUnacknowledged(); err != nil {
			s.stop(err)
		}
	})
	return nil, nil
}

// check finds a batch's partition, and holds the batch to its topic's rules.
func (p *production) check(find *lookup, b *producedBatch) error {
	t, partition, err := find.partition(p.bounded, p.topics[b.topic].ref, b.index)
	if err != nil {
		return err
	}
	if t.Internal() {
		return refuse(kerr.InvalidTopicException, "only ebb writes to %s", t.Name)
	}
	b.id, b.stampTime = partition.ID, t.Config.LogAppendTime
	// Producers retry what is called corrupt, and this would be as short again.
	if len(b.raw) < record.HeaderSize || int64(binary.BigEndian.Uint32(b.raw[8:])) > int64(len(b.raw)-12) {
		return refuse(kerr.InvalidRecord, "%d bytes are not a whole batch", len(b.raw))
	}
	// To Validate a limit of zero is none; to a topic it is the strictest.
	rules := record.Rules{MaxBytes: max(int(t.Config.MaxMessageBytes), 1), RequireKeys: t.Config.Compact, Now: p.arrived}
	if !t.Config.LogAppendTime {
		rules.MaxAhead, rules.MaxBehind = max(t.Config.MaxAhead, time.Millisecond), max(t.Config.MaxBehind, time.Millisecond)
	}
	batch, err := validate(b.raw, rules)
	switch {
	case errors.Is(err, errPanic):
		p.srv.warn("cannot check a batch", "error", err)
		return refuse(kerr.InvalidRecord, "the batch cannot be read")
	case err != nil:
		p.nameBadRecords(b, err)
		return err
	case batch.Transactional():
		return refuse(kerr.InvalidRecord, "ebb does not support transactions")
	case batch.Codec() == record.Zstd && p.version < 7:
		return refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7 or later")
	}
	return nil
}

func validate(raw []byte, rules record.Rules) (_ record.Batch, err error) {
	defer contain(&err)
	return record.Validate(raw, rules)
}

// nameBadRecords keeps the records that err names for the answer, as far as there is memory for that.
func (p *production) nameBadRecords(b *producedBatch, err error) {
	bad, ok := errors.AsType[*record.BadRecords](err)
	if !ok {
		return
	}
	count := min(len(bad.Named), maxRecordErrors-p.recordErrors)
	if memory := p.srv.decoded.try(count * perDescribed); memory != nil {
		b.bad = slices.Clone(bad.Named[:count])
		p.recordErrors += count
		p.recordMemory = append(p.recordMemory, memory)
	}
	bad.Named = slices.Clone(bad.Named[:1]) // all that its message needs
}

// appendNow waits for the disk if that is behind, which slows the client down,
// but for no partition: then it returns errHeld.
func (p *production) appendNow(b *producedBatch) error {
	for {
		led, err := p.srv.writer(p.srv.expired, p.arrived, b.id)
		if err != nil {
			return errHeld
		}
		err = p.append(p.srv.expired, led, b)
		if !errors.Is(err, context.Canceled) {
			return err
		}
		diskBehind := errors.Is(p.srv.cfg.Storage.Admit(p.srv.expired), context.Canceled)
		if !diskBehind || p.srv.cfg.Storage.Admit(p.bounded) != nil {
			return errHeld
		}
	}
}

// append writes a batch that has passed check.
func (p *production) append(ctx context.Context, led writer, b *producedBatch) (err error) {
	batch := record.Batch(b.raw)
	if err := p.srv.gaps.check(p.streamOf(b), batch, led); err != nil {
		return err
	}
	b.appendTime = record.NoTimestamp
	if b.stampTime {
		b.appendTime = time.Now().UnixMilli()
		batch.SetLogAppendTime(b.appendTime)
	}
	offsets, _ := led.Offsets() // Produce reports a lost leadership
	b.logStart = offsets.Start
	b.write, err = led.Produce(ctx, batch, p.acks == -1)
	return err
}

func (p *production) streamOf(b *producedBatch) stream {
	return stream{topic: p.topics[b.topic].ref, index: b.index, producer: record.Batch(b.raw).ProducerID()}
}

// settle notes whether a batch was appended.
func (p *production) settle(b *producedBatch, err error) {
	if err != nil && len(b.raw) >= record.HeaderSize {
		p.srv.gaps.note(p.streamOf(b), b.raw, err)
	}
	b.err, b.raw = err, nil
}

func (p *production) ready() bool {
	if p.anyHeld {
		return false
	}
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil && !b.write.Done() {
			return false
		}
	}
	return true
}

func (p *production) finish(_ context.Context, h header, out *output) error {
	defer p.close()
	p.held.Wait()
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil {
			b.err = b.write.Wait(p.bounded)
		}
	}
	now := time.Now()
	p.srv.produceTimes.record(now, now.Sub(p.arrived))
	return out.add(h, p.response())
}

// finishUnacknowledged is finish for acks=0.
func (p *production) finishUnacknowledged() error {
	defer p.close()
	p.held.Wait()
	for i := range p.batches {
		if err := p.batches[i].err; err != nil {
			return fmt.Errorf("%w: %w", errUnacknowledged, err)
		}
	}
	return nil
}

func (p *production) close() {
	p.cancel()
	for _, memory := range p.recordMemory {
		memory.release()
	}
	for i := range p.batches {
		if l := p.batches[i].line; l != nil {
			p.holds.answered(l)
		}
	}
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
		for _, bad := range b.bad {
			message := "the record " + bad.Flaw.String()
			r.ErrorRecords = append(r.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: bad.Index, ErrorMessage: &message})
		}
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
