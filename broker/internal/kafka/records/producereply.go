package records

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
)

// firstWithHints is the version from which a Produce response can name a partition's leader.
const firstWithHints = 10

func (p *production) Ready() bool {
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

func (p *production) Finish(_ context.Context, h conn.Header, out *conn.Output) error {
	defer p.close()
	p.held.Wait()
	p.awaitWrites()
	now := time.Now()
	p.api.times.record(now, now.Sub(p.arrived))
	return out.Add(h, p.response())
}

// awaitWrites waits for the disk and the replicas, for the batches that were appended here.
func (p *production) awaitWrites() {
	for i := range p.batches {
		if b := &p.batches[i]; b.err == nil && !b.forwarded {
			b.err = b.write.Wait(p.bounded)
		}
	}
}

// FirstCode gives the true code, and not what produceCode makes of it for an old client.
func (p *production) FirstCode() int16 { return codes.Of(p.firstError()) }

func (p *production) firstError() error {
	for i := range p.batches {
		if err := p.batches[i].err; err != nil {
			return err
		}
	}
	return nil
}

// finishUnacknowledged is Finish for acks=0.
func (p *production) finishUnacknowledged() error {
	defer p.close()
	p.held.Wait()
	if err := p.firstError(); err != nil {
		return fmt.Errorf("%w: %w", conn.ErrUnacknowledged, err)
	}
	return nil
}

func (p *production) close() {
	p.cancel()
	for _, memory := range p.recordMemory {
		memory.Release()
	}
	for i := range p.batches {
		if l := p.batches[i].line; l != nil {
			p.holds.answered(l)
		}
	}
}

func (p *production) response() *kmsg.ProduceResponse {
	hints := p.api.hints(p.listener)
	results := make([]kmsg.ProduceResponseTopicPartition, len(p.batches))
	for i := range p.batches {
		p.describe(&results[i], &p.batches[i], &hints)
	}
	resp := &kmsg.ProduceResponse{Version: p.version, Topics: make([]kmsg.ProduceResponseTopic, len(p.topics))}
	for i, t := range p.topics {
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.ref.Name, TopicID: t.ref.ID, Partitions: results[:t.batches]}
		results = results[t.batches:]
	}
	for _, b := range hints.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	return resp
}

// describe puts a batch's outcome into r.
func (p *production) describe(r *kmsg.ProduceResponseTopicPartition, b *producedBatch, hints *hints) {
	r.Default()
	r.Partition = b.index
	if b.err == nil {
		r.BaseOffset = int64(b.write.Base)
		r.LogAppendTime = b.appendTime
		r.LogStartOffset = int64(b.logStart)
		if b.hinted && p.version >= firstWithHints {
			r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch = hints.leader(kerr.NotLeaderForPartition.Code, b.id)
		}
		return
	}
	r.BaseOffset = -1
	r.ErrorCode, r.ErrorMessage = p.api.codes.Status(b.err)
	r.ErrorCode = produceCode(r.ErrorCode, p.version)
	for _, bad := range b.bad {
		r.ErrorRecords = append(r.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
			RelativeOffset: bad.Index,
			ErrorMessage:   new("the record " + bad.Flaw.String()),
		})
	}
	if p.version >= firstWithHints {
		r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch = hints.leader(r.ErrorCode, b.id)
	}
}

// produceCode is code, in words that a producer of this version knows.
func produceCode(code, version int16) int16 {
	switch {
	case code == kerr.KafkaStorageError.Code && version < 4:
		return kerr.NotLeaderForPartition.Code
	case code == kerr.TransactionAbortable.Code && version < firstWithAbortable:
		return kerr.InvalidTxnState.Code
	}
	return code
}
