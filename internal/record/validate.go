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
// Whether transactions are served is for the caller to say.
func Validate(raw []byte, rules Rules) (Batch, error) {
	b, err := frame(raw)
	if err != nil {
		return nil, err
	}
	switch {
	case len(b) < len(raw):
		return nil, fmt.Errorf("%w: a request may hold only one batch for a partition", ErrInvalid)
	case rules.MaxBytes > 0 && len(b) > rules.MaxBytes:
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(b), rules.MaxBytes)
	case b.Control():
		return nil, fmt.Errorf("%w: clients may not write control records", ErrInvalid)
	case b.Count() < 1 || b.Count()-1 != b.int32At(atLastDelta):
		return nil, fmt.Errorf("%w: %d records with a last offset delta of %d", ErrInvalid, b.Count(), b.int32At(atLastDelta))
	case b.ProducerID() >= 0 && (b.BaseSequence() < 0 || b.ProducerEpoch() < 0):
		return nil, fmt.Errorf("%w: producer %d gives a negative sequence or epoch", ErrInvalid, b.ProducerID())
	case b.has(logAppendTimeBit):
		return nil, fmt.Errorf("%w: only a broker may set the log-append time", ErrTimestamp)
	}
	if b.Codec() != None {
		inflating <- struct{}{}
		defer func() { <-inflating }()
	}
	now, latest := rules.Now.UnixMilli(), NoTimestamp
	ahead, behind := rules.MaxAhead.Milliseconds(), rules.MaxBehind.Milliseconds()
	var i ids.Offset
	err = b.walk(func(r parsed) error {
		switch {
		case r.Offset-b.BaseOffset() != i:
			return fmt.Errorf("%w: record %d has offset delta %d", ErrInvalid, i, r.Offset-b.BaseOffset())
		case rules.RequireKeys && r.Key == nil:
			return fmt.Errorf("%w: record %d has no key, which a compacted topic needs", ErrInvalid, i)
		case r.Timestamp == NoTimestamp:
		case ahead > 0 && r.Timestamp > now+ahead:
			return fmt.Errorf("%w: record %d is dated %d, more than %v ahead", ErrTimestamp, i, r.Timestamp, rules.MaxAhead)
		case behind > 0 && r.Timestamp < now-behind:
			return fmt.Errorf("%w: record %d is dated %d, more than %v ago", ErrTimestamp, i, r.Timestamp, rules.MaxBehind)
		}
		i, latest = i+1, max(latest, r.Timestamp)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if b.MaxTimestamp() != latest {
		b.putInt64(atMaxTimestamp, latest)
		b.seal()
	}
	return b, nil
}
