package txn

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Producer is an id with an epoch.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// Nobody is what a request names when it names no producer.
var Nobody = Producer{ID: -1, Epoch: -1}

// LastEpoch is the highest that a producer is given. The one above it is only for the markers that fence that producer.
const LastEpoch = math.MaxInt16 - 1

func (p Producer) raised() Producer { return Producer{ID: p.ID, Epoch: p.Epoch + 1} }

// The phases have Kafka's names and numbers, which are stored.
const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// transaction is a transactional id, with the latest of its transactions.
type transaction struct {
	id    string
	phase kmsg.TransactionState
	// producer is the only one that may go on. previous is what it was before it was last raised, if its
	// holder may still learn of that by asking again. It is Nobody once another has taken the id over.
	producer, previous Producer
	// marks is what the markers say, while it is prepared.
	marks   Producer
	timeout time.Duration
	// partitions are sorted.
	partitions []ids.Partition
	// began and updated are stamps. The first is zero before any transaction has begun.
	began, updated time.Time

	// These are not stored, and count only while it is unfinished.
	serial   record.Serial
	deadline time.Time
	ordered  bool
	imposed  Cause
	held     []Wait
}

func (t *transaction) prepared() bool { return t.phase == prepareCommit || t.phase == prepareAbort }

func (t *transaction) unfinished() bool { return t.phase == ongoing || t.prepared() }

// decided reports whether the latest transaction has an outcome, and commits whether that is a commit.
func (t *transaction) decided() bool { return t.phase != empty && t.phase != ongoing }

func (t *transaction) commits() bool { return t.phase == prepareCommit || t.phase == completeCommit }

// prepare decides. The markers get the producer as it is now.
func (t *transaction) prepare(commit bool) {
	t.phase = prepareAbort
	if commit {
		t.phase = prepareCommit
	}
	t.marks = t.producer
	t.ordered = false
	t.imposed = ""
}

// impose aborts at a raised epoch, or the producer could go on and commit the second half.
func (t *transaction) impose(why Cause) {
	t.raise()
	t.prepare(false)
	t.imposed = why
}

func (t *transaction) complete(stamp time.Time) {
	if t.commits() {
		t.phase = completeCommit
	} else {
		t.phase = completeAbort
	}
	t.partitions = nil
	t.updated = stamp
}

// raise goes to the next epoch, which the present holder may ask for. It may be one that no producer is given.
func (t *transaction) raise() {
	t.previous = t.producer
	t.producer = t.producer.raised()
}

// renew goes to a new producer id if the epochs are used up, and reports whether it has.
func (t *transaction) renew(spare int64) bool {
	if t.producer.Epoch <= LastEpoch {
		return false
	}
	t.producer = Producer{ID: spare}
	return true
}
