package record

import (
	"fmt"
	"runtime"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Rules is what a topic asks of a producer's batch. A zero limit is no limit.
type Rules struct {
	MaxBytes    int
	RequireKeys bool
	// A timestamp may be at most MaxAhead after Now and MaxBehind before it.
	Now                 time.Time
	MaxAhead, MaxBehind time.Duration
}

// inflating has a place for each batch that is being decompressed to be checked.
// A few KiB can stand for MaxDecompressed, and more at once than there are cores would be no faster.
var inflating = make(chan struct{}, runtime.GOMAXPROCS(0))

// Validate checks what a producer sent for one partition, and returns it as a
// batch that shares raw's bytes. They stay as sent, unless the header's
// timestamp is wrong, as some clients leave it: that is mended in place.
func Validate(raw []byte, rules Rules) (Batch, error) {
	b, err := frame(raw)
	if err != nil {
		return nil, err
	}
	lacksSequence := b.BaseSequence() < 0 || b.ProducerEpoch() < 0
	switch {
	case len(b) < len(raw):
		return nil, fmt.Errorf("%w: a request may hold only one batch for a partition", ErrInvalid)
	case rules.MaxBytes > 0 && len(b) > rules.MaxBytes:
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(b), rules.MaxBytes)
	case b.Control():
		return nil, fmt.Errorf("%w: clients may not write control records", ErrInvalid)
	case b.Count() < 1 || b.Count()-1 != b.int32At(atLastDelta):
		return nil, fmt.Errorf("%w: %d records with a last offset delta of %d", ErrInvalid, b.Count(), b.int32At(atLastDelta))
	case b.ProducerID() >= 0 && lacksSequence:
		return nil, fmt.Errorf("%w: producer %d gives a negative sequence or epoch", ErrInvalid, b.ProducerID())
	case b.Transactional() && b.ProducerID() < 0:
		return nil, fmt.Errorf("%w: it is part of a transaction, and has no producer id", ErrInvalid)
	case b.has(logAppendTimeBit):
		return nil, fmt.Errorf("%w: only a broker may set the log-append time", ErrTimestamp)
	}
	if b.Codec() == LZ4 {
		if err := checkLZ4(b[HeaderSize:]); err != nil {
			return nil, fmt.Errorf("%w: lz4: %w", ErrInvalid, err)
		}
	}
	latest, err := checkRecords(b, rules)
	if err != nil {
		return nil, err
	}
	if b.MaxTimestamp() != latest {
		b.putInt64(atMaxTimestamp, latest)
		b.seal()
	}
	return b, nil
}

// checkRecords holds each record against the rules, and returns the latest timestamp.
func checkRecords(b Batch, rules Rules) (latest int64, err error) {
	if b.Codec() != None {
		inflating <- struct{}{}
		defer func() { <-inflating }()
	}
	latest = NoTimestamp
	now := rules.Now.UnixMilli()
	ahead, behind := rules.MaxAhead.Milliseconds(), rules.MaxBehind.Milliseconds()
	var bad BadRecords
	var i int32
	err = b.walk(func(r parsed) error {
		switch delta := r.Offset - b.BaseOffset(); {
		case delta != ids.Offset(i):
			return fmt.Errorf("%w: record %d has offset delta %d", ErrInvalid, i, delta)
		case rules.RequireKeys && r.Key == nil:
			bad.add(i, noKey)
		case r.Timestamp == NoTimestamp:
		case ahead > 0 && r.Timestamp > now+ahead:
			bad.add(i, tooLate)
		case behind > 0 && r.Timestamp < now-behind:
			bad.add(i, tooEarly)
		}
		i++
		latest = max(latest, r.Timestamp)
		return nil
	})
	if err == nil && bad.count > 0 {
		return latest, new(bad)
	}
	return latest, err
}
