package workload

import (
	"cmp"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
)

// Acks is how many replicas must have a record before it is acknowledged.
type Acks string

// The choices of Acks. Only AcksAll producers are idempotent.
const (
	AcksAll    Acks = "all"
	AcksLeader Acks = "1"
	AcksNone   Acks = "0"
)

const (
	// The largest batch that Kafka's default settings take.
	maxBatchBytes = 1_000_000
	// What a batch and each record in it add to the values, at most.
	batchOverhead, recordOverhead = 70, 14
	// The producers' buffers together: enough to keep several full batches in
	// flight to each of a few brokers.
	bufferBytes = 64 << 20
)

// Writes describes a load. The zero value is one idempotent acks=all producer
// that writes incompressible 1 KiB records as fast as it can, until stopped.
type Writes struct {
	Producers  int
	RecordSize int
	// Rate is in records a second, for all producers together.
	Rate float64
	// Records ends the load after so many.
	Records int64
	// Partitions, if set, confines the load to the topic's first so many.
	Partitions int
	// Compressible is the share of each record, from 0 to 1, that is zeros.
	// Above 0, the producers compress with zstd.
	Compressible float64
	// BatchBytes, if set, has each producer fill a batch of this size before it
	// turns to the next partition. Otherwise records go round one by one, as
	// keyed records do.
	BatchBytes int
	Linger     time.Duration
	Acks       Acks
	// Options come last, and so override the rest.
	Options []kgo.Opt
}

// Bulk is a load of so many bytes in full batches of the largest size.
func Bulk(bytes int64) Writes {
	return Writes{Records: max(1, bytes>>10), BatchBytes: maxBatchBytes, Linger: 10 * time.Millisecond}
}

func (w Writes) withDefaults() Writes {
	w.Producers, w.RecordSize, w.Acks = cmp.Or(w.Producers, 1), cmp.Or(w.RecordSize, 1024), cmp.Or(w.Acks, AcksAll)
	return w
}

// Validate tells what is wrong with the description.
func (w Writes) Validate() error {
	w = w.withDefaults()
	switch room := cmp.Or(w.BatchBytes, maxBatchBytes) - batchOverhead - recordOverhead; {
	case w.BatchBytes != 0 && w.BatchBytes < 512:
		return fmt.Errorf("a batch of %d bytes is too small: the least is 512", w.BatchBytes)
	case w.RecordSize < checker.MinValueSize || w.RecordSize > room:
		return fmt.Errorf("a record of %d bytes does not fit: it takes %d to be checked, and a batch has room for %d", w.RecordSize, checker.MinValueSize, room)
	case !(w.Compressible >= 0 && w.Compressible <= 1):
		return fmt.Errorf("the compressible share must be from 0 to 1, not %v", w.Compressible)
	case w.Acks != AcksAll && w.Acks != AcksLeader && w.Acks != AcksNone:
		return fmt.Errorf("acks must be all, 1 or 0, not %q", w.Acks)
	case w.Producers < 0 || !(w.Rate >= 0) || w.Records < 0 || w.Linger < 0:
		return fmt.Errorf("producers (%d), rate (%v), records (%d) and linger (%v) cannot be negative", w.Producers, w.Rate, w.Records, w.Linger)
	}
	return nil
}

// run is how many records in a row go to one partition.
func (w Writes) run() int64 {
	return int64(max(1, (w.BatchBytes-batchOverhead)/(w.RecordSize+recordOverhead)))
}

func (w Writes) clientOptions() []kgo.Opt {
	batch := cmp.Or(w.BatchBytes, maxBatchBytes)
	buffer := max(bufferBytes/w.Producers, 2*w.RecordSize)
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(w.Linger),
		kgo.ProducerBatchMaxBytes(int32(batch)),
		kgo.MaxBufferedRecords(buffer / (w.RecordSize + recordOverhead)),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}
	if w.Compressible > 0 {
		options = append(options, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	}
	if acks, weak := map[Acks]kgo.Acks{AcksLeader: kgo.LeaderAck(), AcksNone: kgo.NoAck()}[w.Acks]; weak {
		options = append(options, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite())
	}
	return append(options, w.Options...)
}
