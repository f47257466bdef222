package records

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// maxRecordErrors is how many bad records one Produce response names.
const maxRecordErrors = 10_000

// checkAll leaves an error in each batch that is refused.
func (p *production) checkAll(caller access.Caller) {
	refused := p.checkRequest()
	find := p.api.finder(caller, access.Write)
	for i := range p.batches {
		b := &p.batches[i]
		b.err = refused
		if refused == nil {
			b.err = p.check(&find, b)
		}
	}
}

// checkRequest returns why all of the request's batches are refused, if they are.
func (p *production) checkRequest() error {
	switch {
	case p.version < 3:
		return codes.Refuse(kerr.UnsupportedVersion, "Produce v%d is older than Kafka 0.11", p.version)
	case p.acks < -1 || p.acks > 1:
		return codes.Refuse(kerr.InvalidRequiredAcks, "acks must be 0, 1 or all, not %d", p.acks)
	}
	return nil
}

// check finds a batch's partition, and holds the batch to its topic's rules.
func (p *production) check(find *finder, b *producedBatch) error {
	t, partition, err := find.partition(p.bounded, p.topics[b.topic].ref, b.index)
	if err != nil {
		return err
	}
	if t.Internal() {
		return codes.Refuse(kerr.InvalidTopicException, "only ebb writes to %s", t.Name)
	}
	b.id = partition.ID
	b.stampTime = t.Config.LogAppendTime
	// Producers retry what is called corrupt, and this would be as short again.
	if cutShort(b.raw) {
		return codes.Refuse(kerr.InvalidRecord, "%d bytes are not a whole batch", len(b.raw))
	}
	batch, err := validate(b.raw, rulesOf(t, p.arrived))
	switch {
	case errors.Is(err, conn.ErrPanic):
		p.api.codes.Warn("cannot check a batch", "error", err)
		return codes.Refuse(kerr.InvalidRecord, "the batch cannot be read")
	case err != nil:
		p.nameBadRecords(b, err)
		return err
	case batch.Codec() == record.Zstd && p.version < 7:
		return codes.Refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7 or later")
	case batch.Transactional():
		return p.checkTransactional(find)
	}
	return nil
}

// cutShort reports whether a batch lacks a header, or bytes that its length field announces.
func cutShort(raw []byte) bool {
	const atLength, afterLength = 8, 12
	return len(raw) < record.HeaderSize || int64(binary.BigEndian.Uint32(raw[atLength:])) > int64(len(raw)-afterLength)
}

// rulesOf raises limits of zero, since to Validate such a limit is none, and to a topic it is the strictest.
func rulesOf(t *metadata.Topic, now time.Time) record.Rules {
	rules := record.Rules{MaxBytes: max(int(t.Config.MaxMessageBytes), 1), RequireKeys: t.Config.Compact, Now: now}
	if !t.Config.LogAppendTime {
		rules.MaxAhead = max(t.Config.MaxAhead, time.Millisecond)
		rules.MaxBehind = max(t.Config.MaxBehind, time.Millisecond)
	}
	return rules
}

func validate(raw []byte, rules record.Rules) (_ record.Batch, err error) {
	defer conn.Contain(&err)
	return record.Validate(raw, rules)
}

// nameBadRecords keeps the records that err names for the answer, as far as there is memory for that.
func (p *production) nameBadRecords(b *producedBatch, err error) {
	bad, ok := errors.AsType[*record.BadRecords](err)
	if !ok {
		return
	}
	count := min(len(bad.Named), maxRecordErrors-p.recordErrors)
	memory := p.api.memory.Decoded.Try(count * conn.PerDescribed)
	if memory != nil {
		b.bad = slices.Clone(bad.Named[:count])
		p.recordErrors += count
		p.recordMemory = append(p.recordMemory, memory)
	}
	bad.Named = slices.Clone(bad.Named[:1]) // all that its message needs
}
