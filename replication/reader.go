package replication

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
	"github.com/ebb/ebb/storage"
)

// Offsets is where a log stands for its clients.
type Offsets = protocol.Offsets

// horizon says how much of a replica's log clients may see. It is a leader's tenure, or a follower's following.
type horizon interface {
	// Offsets fails with ErrNotLeader from the moment at which the log may be cut or deleted.
	Offsets() (Offsets, error)
	// AwaitsStore reports whether the log may yet grow from the shared store.
	AwaitsStore() bool
	// Refer returns the follower from which a client in a rack should read an offset, or NoNode.
	Refer(rack string, offset ids.Offset) ids.Node
}

// Reader reads the committed records of this node's replica of a partition.
// Only its methods that take a context wait for anything but the local disk.
type Reader struct {
	replica *protocol.Replica
	log     *storage.Log
	horizon horizon
	shared  *tier.Access
	crowd   *crowd
}

// Offsets returns them also with ErrOffsetNotAvailable, which means that a new
// leader's high watermark may still be below what clients have seen.
func (r *Reader) Offsets() (Offsets, error) { return r.horizon.Offsets() }

// KnownOffsets is Offsets for a caller to whom a low high watermark does no harm.
func (r *Reader) KnownOffsets() (Offsets, error) {
	o, err := r.horizon.Offsets()
	if errors.Is(err, ErrOffsetNotAvailable) {
		return o, nil
	}
	return o, err
}

// Refer returns the follower from which a client in a rack should read an offset, or NoNode if it should stay here.
func (r *Reader) Refer(rack string, offset ids.Offset) ids.Node { return r.horizon.Refer(rack, offset) }

// Bytes is the size of the records on this node's disk.
func (r *Reader) Bytes() int64 { return r.log.Bounds().Bytes }

// Read appends committed batches to dst[:0], from the one that holds from: at
// least one if there is one, and then up to about maxBytes.
func (r *Reader) Read(dst []byte, from ids.Offset, maxBytes int) (record.Batches, Offsets, error) {
	read, o, err := r.ReadAt(Uncommitted, dst, from, maxBytes)
	return read.Batches, o, err
}

// Isolation says what a client reads of transactions. The names are Kafka's: even Uncommitted reads only below the high watermark.
type Isolation int8

// The values are those of Kafka's protocol.
const (
	Uncommitted Isolation = iota // It reads all records.
	Committed                    // It stops at the first open transaction, and is told which were aborted.
)

// Limit is the offset at which a client stops.
func (i Isolation) Limit(o Offsets) ids.Offset {
	if i == Committed {
		return o.Stable
	}
	return o.Committed
}

// ReadAt is Read at some isolation.
func (r *Reader) ReadAt(isolation Isolation, dst []byte, from ids.Offset, maxBytes int) (logstate.Decided, Offsets, error) {
	none := logstate.Decided{Chunk: logstate.Chunk{Batches: dst[:0]}}
	o, err := r.KnownOffsets()
	var read logstate.Decided
	switch {
	case err != nil:
		return none, o, err
	case from < o.Start || from > o.End:
		return none, o, r.OutOfRange(from)
	case from >= isolation.Limit(o):
		return none, o, nil
	case isolation == Committed:
		read, err = r.log.ReadDecided(dst, from, o.Stable, maxBytes)
	default:
		read.Chunk, err = r.log.Read(dst, from, o.Committed, maxBytes)
	}
	if errors.Is(err, ErrOutOfRange) && r.Offloaded(from) {
		err = ErrOffloaded
	}
	// A read that succeeded is checked too: a log that was reset meanwhile may have the records again, and not yet their aborts.
	if err := r.readError(err); err != nil {
		return none, o, err
	}
	return read, o, nil
}

// OutOfRange returns the error for an offset that was found outside the log. While the
// log may yet grow from the shared store, or if it just has, a consumer must not be reset.
func (r *Reader) OutOfRange(offset ids.Offset) error {
	mayGrow := r.horizon.AwaitsStore()
	o, err := r.KnownOffsets()
	if err != nil {
		return err
	}
	mayExist := mayGrow || offset <= o.End
	if offset >= o.Start && mayExist {
		return ErrOffsetNotAvailable
	}
	return ErrOutOfRange
}

// readError returns the error for a read that has just ended. The log may have
// been reset or deleted meanwhile, and what it said must then not pass for an answer.
func (r *Reader) readError(err error) error {
	if _, over := r.KnownOffsets(); over != nil {
		return over
	}
	return translate(err)
}

// EpochAt returns the epoch that wrote an offset, or that will write it.
func (r *Reader) EpochAt(offset ids.Offset) ids.Epoch {
	if o, err := r.KnownOffsets(); err == nil && offset >= o.End {
		return o.Epoch
	}
	return r.log.Epochs().At(offset)
}

// EpochEnd answers OffsetForLeaderEpoch: the latest epoch that is not above
// the one asked for, and where it ends.
func (r *Reader) EpochEnd(epoch ids.Epoch) (ids.Epoch, ids.Offset, error) {
	o, err := r.KnownOffsets()
	switch {
	case err != nil || epoch == ids.NoEpoch || epoch > o.Epoch:
		return ids.NoEpoch, ids.NoOffset, err
	case r.horizon.AwaitsStore():
		return ids.NoEpoch, ids.NoOffset, ErrOffsetNotAvailable
	case epoch == o.Epoch:
		return epoch, o.End, nil
	}
	epoch, end := r.log.Epochs().End(epoch, o.End)
	return epoch, end, r.readError(nil)
}
