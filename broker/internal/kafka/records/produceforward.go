package records

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// A former leader passes the batches of a line on as one Produce request, which names their partition once for each.
// The leader answers for those that it took, which may be only the first few. The next request leaves only after that
// answer, so no batch overtakes another, wherever the leadership goes meanwhile.
const (
	forwardedVersion = 13
	// maxForwardedBytes is the size from which such a request takes no further batch.
	maxForwardedBytes = 4 << 20
)

// forwards reports whether a batch is to go to the node that has taken its partition over.
func (held heldBatch) forwards() bool {
	p, b := held.request, held.batch
	handedOver, ok := p.api.forwarder.Since(b.id)
	if !ok {
		return false
	}
	batch := moveon.Batch{Acknowledged: p.acks != 0, Idempotent: held.idempotent(), Drained: p.api.drainedOf(b.id)}
	// Only the leader could tell whether a batch behind a gap is in order, so its producer must go there.
	_, behindGap := p.api.gaps.before(p.streamOf(b), b.raw)
	return !behindGap && p.client.ForwardsProduce(batch, handedOver, time.Now())
}

func (held heldBatch) idempotent() bool { return record.Batch(held.batch.raw).ProducerID() >= 0 }

// drainedOf reports whether this node is being drained, and has given up its replica of a partition.
func (ps *Partitions) drainedOf(id ids.Partition) bool {
	state := ps.metadata.State()
	self := state.Node(ps.node)
	_, p := state.Partition(id)
	return self != nil && self.Draining && p != nil && !p.Replicas.Has(ps.node)
}

// forwardable returns the first batches of a line that can be forwarded together.
func forwardable(waiting []heldBatch) []heldBatch {
	size := 0
	for i, held := range waiting {
		fits := size < maxForwardedBytes && held.request.isLike(waiting[0].request)
		if !fits || !held.forwards() {
			return waiting[:i]
		}
		size += len(held.batch.raw)
	}
	return waiting
}

// isLike reports whether the batches of two requests can be forwarded as one.
func (p *production) isLike(other *production) bool {
	if p.transactionalID == nil || other.transactionalID == nil {
		return p.acks == other.acks && p.transactionalID == other.transactionalID
	}
	return p.acks == other.acks && *p.transactionalID == *other.transactionalID
}

// forwardBatches returns the outcomes of the first batches. It returns none if they are for this node after all.
func forwardBatches(batches []heldBatch) []error {
	p, id := batches[0].request, batches[0].batch.id
	if err := p.bounded.Err(); err != nil {
		return []error{err}
	}
	defer p.client.Forwarding()()
	deadline, _ := p.bounded.Deadline()
	topic := kmsg.ProduceRequestTopic{TopicID: id.Topic}
	for _, held := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: id.Index, Records: held.batch.raw})
	}
	req := kmsg.ProduceRequest{
		Version:       forwardedVersion,
		TransactionID: p.transactionalID,
		Acks:          p.acks,
		TimeoutMillis: int32(max(time.Until(deadline).Milliseconds(), 1)),
		Topics:        []kmsg.ProduceRequestTopic{topic},
	}
	answer, err := p.api.forwarder.Send(p.bounded, maxHold, id, forward.Produce, req.AppendTo(nil))
	switch {
	case errors.Is(err, forward.ErrStays):
		return nil
	case errors.Is(err, forward.ErrNoLeader):
		return []error{errOutwaited}
	}
	var results []kmsg.ProduceResponseTopicPartition
	if err == nil {
		results, err = readResults(answer, len(batches))
	}
	var outcomes []error
	if err != nil {
		for range batches {
			outcomes = append(outcomes, fmt.Errorf("%w: %w", replication.ErrUnknownOutcome, err))
		}
	}
	for i, result := range results {
		outcomes = append(outcomes, batches[i].takeResult(result))
	}
	return outcomes
}

func readResults(answer []byte, most int) ([]kmsg.ProduceResponseTopicPartition, error) {
	resp := kmsg.ProduceResponse{Version: forwardedVersion}
	if err := resp.ReadFrom(answer); err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) > most {
		return nil, errors.New("the leader's answer does not fit the request")
	}
	return resp.Topics[0].Partitions, nil
}

// takeResult returns the error that the leader gave a batch.
func (held heldBatch) takeResult(result kmsg.ProduceResponseTopicPartition) error {
	if result.ErrorCode == kerr.RequestTimedOut.Code {
		return replication.ErrUnknownOutcome
	}
	if code := kerr.TypedErrorForCode(result.ErrorCode); code != nil {
		message := code.Description
		if result.ErrorMessage != nil {
			message = *result.ErrorMessage
		}
		return codes.Refuse(code, "%s", message)
	}
	p, b := held.request, held.batch
	p.api.gaps.fill(p.streamOf(b))
	b.forwarded = true
	b.hinted = p.client.MayHint(held.idempotent())
	b.write.Base = ids.Offset(result.BaseOffset)
	b.appendTime = result.LogAppendTime
	b.logStart = ids.Offset(result.LogStartOffset)
	return nil
}

// ServeForwarded is the leader's side. The former leader has checked the client's rights, and all else is checked again.
func (api *Produce) ServeForwarded(ctx context.Context, request []byte) ([]byte, error) {
	header := conn.Header{Key: kmsg.Produce, Version: forwardedVersion, Flexible: true}
	p, err := parseProduce(conn.Request{Header: header, Body: request})
	if err != nil {
		return nil, err
	}
	if len(p.topics) != 1 {
		return nil, fmt.Errorf("%w: a forwarded request names %d topics", conn.ErrProtocol, len(p.topics))
	}
	p.begin(ctx, api)
	defer p.close()

	taken := p.appendForwarded()
	if taken == 0 {
		return nil, nil
	}
	p.batches = p.batches[:taken]
	p.topics[0].batches = taken
	if p.acks != 0 {
		p.awaitWrites()
	}
	return p.response().AppendTo(nil), nil
}

// appendForwarded returns how many batches it has appended or refused. It stops where this node does not lead.
func (p *production) appendForwarded() int {
	p.checkAll(access.Anyone(""))
	p.admitAll(false) // The former leader has added the partition, if its client's protocol asks for that.
	held, cancel := context.WithTimeout(p.bounded, maxHold)
	defer cancel()
	for i := range p.batches {
		b := &p.batches[i]
		err := b.err
		var led writer
		if err == nil {
			led, err = p.awaitWriter(held, b.id)
		}
		if err == nil {
			err = p.append(p.bounded, led, b)
		}
		if sendsAway(err) {
			return i
		}
		p.settle(b, err)
	}
	return len(p.batches)
}
