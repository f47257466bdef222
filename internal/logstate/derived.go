package logstate

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Derived is the state that follows from a log's batches, which is its
// producers. The log feeds it and stores snapshots of it, and knows
// nothing of what it holds.
//
// A snapshot covers only committed batches, so no truncation can make it wrong.
// Restoring it and appending the later batches again gives the same state.
//
// It is not safe for concurrent use, except that calls which change nothing may overlap.
type Derived interface {
	View

	// Append takes the log's next batch. It reports whether a replay needs the batch.
	Append(record.Batch) (needed bool)
	// Commit says that the batches which end at or below hw are final.
	Commit(hw ids.Offset)
	// Truncate takes back the batches that end above end, none of which is committed.
	Truncate(end ids.Offset)
	// Expire forgets what has been idle for DerivedExpiry. It is called only with a time that can be trusted for that long.
	Expire(now time.Time)

	// NeedsHeader reports whether compaction must keep a batch's header, even if it drops all of its records.
	NeedsHeader(record.Batch) bool

	// Snapshot encodes the state as of At, and returns that offset too.
	Snapshot() (ids.Offset, []byte)
	// At is the committed offset as of which a snapshot would be taken.
	At() ids.Offset
	// Changes is a counter. While it stands still, the last snapshot holds for later offsets too.
	Changes() uint64
	// Len is the number of entries in a snapshot, by which the log judges how often it can afford one.
	Len() int
}

// View is what may be asked of the derived state. A log hands it to its callers, and asks none of this itself.
type View interface {
	// Check says whether a leader may append a batch, or has already done so.
	// The serial is that of the transaction to which the coordinator has admitted the batch, if it was asked.
	Check(b record.Batch, admitted record.Serial) (Duplicate, error)
	// Knows reports whether Check has a sequence to hold a producer to.
	Knows(producer int64) bool
	// List returns the producers.
	List() []Producer
}

// DerivedExpiry is the age at which Derived.Expire forgets.
const DerivedExpiry = ProducerExpiry

// NewDerived returns the state of a log that remembers nothing of the batches below a committed offset.
func NewDerived(at ids.Offset) Derived { return NoProducers(at) }

// RestoreDerived is the inverse of Derived.Snapshot. The bytes need not be trusted.
func RestoreDerived(at ids.Offset, snapshot []byte) (Derived, error) {
	producers, err := RestoreProducers(at, snapshot)
	if err != nil {
		return nil, err
	}
	return producers, nil
}
