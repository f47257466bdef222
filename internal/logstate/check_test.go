package logstate

import (
	"errors"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// leader appends what its producers' state lets pass, and goes on from a snapshot after each batch.
type leader struct {
	t *testing.T
	*Producers
	end ids.Offset
}

func newLeader(t *testing.T) *leader { return &leader{t: t, Producers: new(Producers)} }

func serial(coordinator ids.Epoch, number int64) record.Serial {
	return record.Serial{Coordinator: coordinator, Number: number}
}

var unasked record.Serial

func inTransaction(id int64, epoch int16, sequence int32) record.Batch {
	return record.BuildInTransaction(record.Producer{ID: id, Epoch: epoch, Sequence: sequence}, []record.Record{{}})
}

func marker(epoch int16, s record.Serial) record.Batch {
	return record.Marker{Producer: 1, Epoch: epoch, Serial: s}.Batch(0)
}

func (l *leader) append(b record.Batch) {
	b.Stamp(l.end, 0)
	l.Append(b)
	l.end = b.NextOffset()
	l.Commit(l.end)
}

func (l *leader) takes(b record.Batch, admitted record.Serial) {
	l.t.Helper()
	if first, err := l.Check(b, admitted); first.Found || err != nil {
		l.t.Fatalf("it is not taken: %+v, %v", first, err)
	}
	l.append(b)
	var err error
	l.Producers, err = RestoreProducers(l.Snapshot())
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *leader) refuses(b record.Batch, admitted record.Serial, want error) {
	l.t.Helper()
	if _, err := l.Check(b, admitted); !errors.Is(err, want) {
		l.t.Fatalf("got %v, want %v", err, want)
	}
}

func (l *leader) confirms(b record.Batch, at ids.Offset) {
	l.t.Helper()
	if first, err := l.Check(b, unasked); err != nil || first != (Duplicate{Found: true, Base: at, Next: at + 1}) {
		l.t.Fatalf("got %+v, %v; want the batch at %d", first, err, at)
	}
}

func TestOnlyATransactionsFirstBatchNeedsAdmission(t *testing.T) {
	l := newLeader(t)
	l.refuses(inTransaction(1, 0, 0), unasked, ErrNotAdmitted)
	l.takes(inTransaction(1, 0, 0), serial(0, 1))
	l.takes(inTransaction(1, 0, 1), unasked)
	l.refuses(record.BuildFrom(record.Producer{ID: 1, Sequence: 2}, []record.Record{{}}), unasked, ErrTransactionState)
	l.refuses(inTransaction(1, 1, 0), serial(0, 2), ErrTransactionState)
	l.takes(marker(0, serial(0, 1)), unasked)
	l.refuses(inTransaction(1, 0, 2), unasked, ErrNotAdmitted)
}

func TestAMarkerLeavesSequencesAloneUnlessItRaisesTheEpoch(t *testing.T) {
	l := newLeader(t)
	l.takes(inTransaction(1, 0, 0), serial(0, 1))
	l.takes(marker(0, serial(0, 1)), unasked)
	l.confirms(inTransaction(1, 0, 0), 0)
	l.takes(inTransaction(1, 0, 1), serial(0, 2))
	l.takes(marker(1, serial(0, 2)), unasked)
	l.refuses(inTransaction(1, 0, 2), serial(0, 3), ErrStaleProducer)
	l.refuses(inTransaction(1, 1, 2), serial(0, 3), ErrOutOfOrder)
	l.takes(inTransaction(1, 1, 0), serial(0, 3))
}

func TestAMarkerFencesAProducerThatHasWrittenNothing(t *testing.T) {
	l := newLeader(t)
	l.takes(marker(4, serial(0, 1)), unasked)
	l.refuses(inTransaction(1, 3, 0), serial(0, 2), ErrStaleProducer)
	l.refuses(marker(3, serial(0, 2)), unasked, ErrStaleProducer)
}

// This is KAFKA-14884.
func TestAnAbortBetweenAdmissionAndAppendRefusesTheBatch(t *testing.T) {
	for _, ended := range []record.Serial{serial(3, 7), serial(4, 1)} {
		l := newLeader(t)
		l.takes(marker(0, ended), unasked)
		l.refuses(inTransaction(1, 0, 0), serial(3, 7), ErrTransactionState)
	}
}

// This is KAFKA-19999, and the marker that comes late.
func TestAMarkerThatIsSentAgainEndsNothing(t *testing.T) {
	l := newLeader(t)
	l.takes(inTransaction(1, 0, 0), serial(3, 7))
	l.takes(marker(0, serial(3, 7)), unasked)
	l.confirms(marker(0, serial(3, 7)), 1)
	l.takes(marker(0, serial(4, 1)), unasked)
	l.takes(inTransaction(1, 0, 1), serial(4, 2))
	l.confirms(marker(0, serial(3, 7)), 2)
	l.confirms(marker(0, serial(4, 1)), 2)
	l.takes(marker(0, unasked), unasked)
}

func TestOpenTransactionsAreBoundedAndNeverForgotten(t *testing.T) {
	l := newLeader(t)
	for id := range int64(MaxOpen) {
		l.append(inTransaction(id, 0, 0))
	}
	l.refuses(inTransaction(MaxOpen, 0, 0), serial(0, 1), ErrTooManyOpen)
	for id := range int64(2 * MaxProducers) {
		l.append(record.BuildFrom(record.Producer{ID: MaxOpen + id}, []record.Record{{}}))
	}
	if l.Len() > MaxProducers {
		t.Errorf("it knows %d producers", l.Len())
	}
	l.Expire(time.UnixMilli(1))
	l.Expire(time.UnixMilli(1).Add(ProducerExpiry))
	if l.Len() != MaxOpen || !l.Knows(0) {
		t.Errorf("it knows %d producers", l.Len())
	}
}

func TestATableWithoutTransactionsKeepsTheFirstFormat(t *testing.T) {
	l := newLeader(t)
	l.append(record.BuildFrom(record.Producer{ID: 1}, []record.Record{{}}))
	if _, snapshot := l.Snapshot(); snapshot[0] != plainVersion || len(snapshot) != 1+producerSize+writtenSize {
		t.Errorf("the snapshot is %x", snapshot)
	}
}
