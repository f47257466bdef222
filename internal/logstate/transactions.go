package logstate

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Open is a transaction that has batches in a log, and no marker yet.
type Open struct {
	Producer int64
	Epoch    int16
	// First is the offset of the first of its batches that the log has had.
	First ids.Offset
	// Began is a time by which that batch had arrived, in Unix milliseconds.
	Began int64
}

// Abort is a transaction whose records readers must pass over: those of its producer from First to Marker.
// The names of its fields are stored, in the indexes of objects.
type Abort struct {
	Producer int64      `json:"producer"`
	First    ids.Offset `json:"first"`
	Marker   ids.Offset `json:"marker"`
	// Stable is an offset below which no transaction with a later marker begins. A search for aborts ends there.
	Stable ids.Offset `json:"-"`
}

// Overlaps reports whether the transaction has a part in [from, next).
func (a Abort) Overlaps(from, next ids.Offset) bool { return a.First < next && a.Marker >= from }

// Hides reports whether a batch holds records of the transaction.
func (a Abort) Hides(b record.Batch) bool {
	return b.Transactional() && b.ProducerID() == a.Producer && b.BaseOffset() >= a.First && b.BaseOffset() < a.Marker
}

// SortAborts puts aborts into the sequence in which clients expect them.
func SortAborts(aborts []Abort) {
	slices.SortFunc(aborts, func(a, b Abort) int { return cmp.Compare(a.First, b.First) })
}

// transaction is one that is not settled.
type transaction struct {
	Open
	// marker is NoOffset while it is open.
	marker  ids.Offset
	aborted bool
	// stored means that a Settlement has listed it as opened.
	stored bool
}

func (t *transaction) endsBelow(offset ids.Offset) bool {
	return t.marker != ids.NoOffset && t.marker < offset
}

func (t *transaction) abort() Abort {
	return Abort{Producer: t.Producer, First: t.First, Marker: t.marker}
}

// Transactions follows the transactions of one log. It knows only what that log's own batches say. So a copy needs
// nothing of it from its source, whose Producers it takes as of an offset that it has yet to reach.
//
// It holds those that are open, and those whose marker is not settled. An offset is settled once it is committed and is being
// stored, so no truncation changes what Settle has handed out. The zero value is that of an empty log. It is not safe for concurrent use.
type Transactions struct {
	settled ids.Offset
	// live is sorted by First.
	live []*transaction
	open map[int64]*transaction
}

// RestoreTransactions takes the transactions that were open at a settled offset, sorted by First.
// The caller then appends the batches from that offset on.
func RestoreTransactions(settled ids.Offset, open []Open) Transactions {
	ts := Transactions{settled: settled}
	for _, o := range open {
		ts.begin(o).stored = true
	}
	return ts
}

func (ts *Transactions) begin(o Open) *transaction {
	if ts.open == nil {
		ts.open = map[int64]*transaction{}
	}
	t := &transaction{Open: o, marker: ids.NoOffset}
	ts.live = append(ts.live, t)
	ts.open[o.Producer] = t
	return t
}

// Append takes the log's next batch, which had arrived by some time.
func (ts *Transactions) Append(b record.Batch, arrived int64) {
	if !b.Transactional() || b.NextOffset() <= ts.settled {
		return
	}
	t := ts.open[b.ProducerID()]
	switch {
	case !b.Control() && t == nil:
		ts.begin(Open{Producer: b.ProducerID(), Epoch: b.ProducerEpoch(), First: b.BaseOffset(), Began: arrived})
	case b.Control() && t != nil:
		t.marker = b.BaseOffset()
		t.aborted = !b.Marker().Commit
		delete(ts.open, t.Producer)
	}
}

// Truncate takes back the batches from end on. A transaction that loses its marker is open again.
func (ts *Transactions) Truncate(end ids.Offset) {
	ts.live = slices.DeleteFunc(ts.live, func(t *transaction) bool { return t.First >= end })
	clear(ts.open)
	for _, t := range ts.live {
		if !t.endsBelow(end) {
			t.marker = ids.NoOffset
			t.aborted = false
			ts.open[t.Producer] = t
		}
	}
}

// Idle reports whether no transaction is open, and none could be after a truncation.
func (ts *Transactions) Idle() bool { return len(ts.live) == 0 }

// Oldest returns the first transaction that has no marker below the high watermark.
func (ts *Transactions) Oldest(hw ids.Offset) (Open, bool) {
	for _, t := range ts.live {
		if !t.endsBelow(hw) {
			return t.Open, true
		}
	}
	return Open{}, false
}

// Stable returns the last stable offset, below which every record's outcome is committed.
func (ts *Transactions) Stable(start, hw ids.Offset) ids.Offset {
	if oldest, found := ts.Oldest(hw); found {
		return min(max(oldest.First, start), hw)
	}
	return hw
}

// AnyOpen reports whether some transaction has no marker.
func (ts *Transactions) AnyOpen() bool { return len(ts.open) > 0 }

// Open lists the transactions that have no marker, sorted by First.
func (ts *Transactions) Open() []Open {
	var open []Open
	for _, t := range ts.live {
		if t.marker == ids.NoOffset {
			open = append(open, t.Open)
		}
	}
	return open
}

// Aborts returns those that are not settled, and that overlap [from, next).
func (ts *Transactions) Aborts(from, next ids.Offset) []Abort {
	var aborts []Abort
	for _, t := range ts.live {
		if t.aborted && t.abort().Overlaps(from, next) {
			aborts = append(aborts, t.abort())
		}
	}
	return aborts
}

// Settlement is what a log must store, so that it can restore its transactions and find its aborts.
type Settlement struct {
	// Opened are open at the settled offset, and were not at the one before. Closed is the reverse.
	Opened, Closed []Open
	// Aborts are sorted by Marker.
	Aborts []Abort
}

// Settle forgets the transactions whose marker lies below a committed offset, and returns what has changed since the last call.
func (ts *Transactions) Settle(offset ids.Offset) Settlement {
	var s Settlement
	if offset <= ts.settled {
		return s
	}
	ts.settled = offset
	var ended []*transaction
	// stable is the lowest First of the transactions that end later than those seen so far.
	stable := offset
	ts.live = slices.DeleteFunc(ts.live, func(t *transaction) bool {
		if t.endsBelow(offset) {
			ended = append(ended, t)
			return true
		}
		stable = min(stable, t.First)
		if t.First < offset && !t.stored {
			t.stored = true
			s.Opened = append(s.Opened, t.Open)
		}
		return false
	})
	slices.SortFunc(ended, func(a, b *transaction) int { return cmp.Compare(b.marker, a.marker) })
	for _, t := range ended {
		if t.stored {
			s.Closed = append(s.Closed, t.Open)
		}
		if t.aborted {
			a := t.abort()
			a.Stable = stable
			s.Aborts = append(s.Aborts, a)
		}
		stable = min(stable, t.First)
	}
	slices.Reverse(s.Aborts)
	return s
}
