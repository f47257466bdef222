package records

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// appendAll leaves each batch appended, refused, or in its partition's line.
func (p *production) appendAll(ctx context.Context, call conn.Call) {
	p.checkAll(call.Caller)
	p.admitAll(p.version >= firstToAdd)
	allHeld := true
	previous := 0
	for i := range p.batches {
		b := &p.batches[i]
		call.Spread(ctx, previous)
		previous = len(b.raw)
		err := b.err
		if err == nil {
			err = p.appendNow(b)
		}
		if errors.Is(err, errHeld) {
			p.holds.add(ctx, p, b)
			continue
		}
		p.settle(b, err)
		allHeld = false
	}
	if !allHeld {
		p.holds.hurry()
	}
}

// appendNow waits for the disk if that is behind, which slows the client down,
// but for no partition: then it returns errHeld.
func (p *production) appendNow(b *producedBatch) error {
	if p.holds.has(b.id) {
		return errHeld // it must not overtake those in line
	}
	noWait := p.api.expired
	for {
		led, err := p.api.writer(noWait, p.arrived, b.id)
		if err != nil {
			return errHeld
		}
		err = p.append(noWait, led, b)
		wouldWait := errors.Is(err, context.Canceled)
		if !wouldWait {
			return err
		}
		diskBehind := errors.Is(p.api.storage.Admit(noWait), context.Canceled)
		if !diskBehind {
			return errHeld
		}
		if err := p.api.storage.Admit(p.bounded); err != nil {
			return errHeld
		}
	}
}

// awaitWriter waits for a partition until ctx ends. Whoever sent the batch may know of an election that this node has
// yet to hear of. The writer looks for that only briefly, and a refusal could make the client write other batches twice.
func (p *production) awaitWriter(ctx context.Context, id ids.Partition) (writer, error) {
	led, err := p.api.writer(ctx, p.arrived, id)
	if !errors.Is(err, replication.ErrNotLeader) || ctx.Err() != nil {
		return led, err
	}
	if _, handedOver := p.api.forwarder.Since(id); handedOver {
		return nil, err
	}
	p.api.metadata.Fresh(ctx)
	return p.api.writer(ctx, p.arrived, id)
}

// append writes a batch that has passed check.
func (p *production) append(ctx context.Context, led writer, b *producedBatch) (err error) {
	batch := record.Batch(b.raw)
	if err := p.api.gaps.check(p.streamOf(b), batch, led); err != nil {
		return err
	}
	b.appendTime = record.NoTimestamp
	if b.stampTime {
		// A batch that is not written here may be forwarded, and the leader takes it only as the client sent it.
		header := [record.HeaderSize]byte(batch)
		defer func() {
			if err != nil {
				copy(batch, header[:])
			}
		}()
		b.appendTime = time.Now().UnixMilli()
		batch.SetLogAppendTime(b.appendTime)
	}
	offsets, _ := led.Offsets() // Produce reports a lost leadership
	b.logStart = offsets.Start
	b.write, err = led.Produce(ctx, replication.Produced{Batch: batch, Memory: b.memory, AcksAll: p.acks == -1, Admitted: b.admitted})
	return err
}

func (p *production) streamOf(b *producedBatch) stream {
	return stream{topic: p.topics[b.topic].ref, index: b.index, producer: record.Batch(b.raw).ProducerID()}
}

// settle notes whether a batch was appended, and lets go of its bytes.
func (p *production) settle(b *producedBatch, err error) {
	if err != nil && len(b.raw) >= record.HeaderSize {
		p.api.gaps.note(p.streamOf(b), b.raw, err)
	}
	b.err = err
	b.raw = nil
	b.memory = nil
}
