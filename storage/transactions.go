package storage

import (
	"iter"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/clean"
)

// transactions keeps a log's open transactions, and its index of aborts.
//
// The catalogue has both as of the stored high watermark, so a truncation changes nothing there, and a restart replays
// the batches above it. Memory has only what lies above that too, and so does not grow with the number of aborts.
//
// All its methods need the log's lock.
type transactions struct {
	state logstate.Transactions
	// storing are the aborts of the commit in flight.
	storing []logstate.Abort
	// The markers of the aborts in the catalogue lie in [storedFrom, storedNext).
	storedFrom, storedNext ids.Offset
	// catalogued means that the catalogue may have anything of this, even of a log that was wiped since.
	catalogued bool
	// joined means that the log is known to be in the engine's transacting.
	joined bool
}

func (t *transactions) append(batches iter.Seq[record.Batch], arrived int64) {
	for b := range batches {
		t.state.Append(b, arrived)
	}
}

func (t *transactions) restore(stored *catalog.Log) {
	*t = transactions{
		state:      logstate.RestoreTransactions(stored.Committed, stored.Open),
		storedNext: stored.AbortsNext,
		catalogued: len(stored.Open) > 0 || stored.AbortsNext > 0,
	}
}

// restart is for a log that was wiped.
func (t *transactions) restart(state logstate.Transactions, edits *backlog) {
	if t.catalogued {
		edits.add((*catalog.Batch).DeleteTransactions)
	}
	*t = transactions{state: state}
}

// store adds to a commit what has changed up to the high watermark that it stores. It deletes the aborts that end below floor.
func (t *transactions) store(batch *catalog.Batch, id ids.Partition, floor, committed ids.Offset) {
	if t.storedFrom < min(floor, t.storedNext) {
		batch.DeleteAborts(id, t.storedFrom, floor)
		t.storedFrom = floor
	}
	s := t.state.Settle(committed)
	for _, o := range s.Closed {
		batch.DeleteOpen(id, o)
	}
	for _, o := range s.Opened {
		batch.PutOpen(id, o)
	}
	t.storing = slices.DeleteFunc(s.Aborts, func(a logstate.Abort) bool { return a.Marker < floor })
	for _, a := range t.storing {
		batch.PutAbort(id, a)
	}
	t.catalogued = t.catalogued || len(s.Opened)+len(t.storing) > 0
}

// endCommit notes that the aborts of the commit in flight can be read from the catalogue.
func (t *transactions) endCommit() {
	if n := len(t.storing); n > 0 {
		t.storedNext = t.storing[n-1].Marker + 1
		t.storing = nil
	}
}

// abortFloor is the offset below which an abort has no records left: retention or compaction has taken them.
// Such an abort must not be listed, since its marker may be gone too, and a reader would hide its producer's next records. It needs the lock.
func (l *Log) abortFloor() ids.Offset { return max(l.layout.start, clean.Upto(l.compactor.cleaning)) }

// OpenTransactions lists those that have no marker, the oldest first. It takes the lock.
func (l *Log) OpenTransactions() []logstate.Open {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.transactions.state.Open()
}

// ReadDecided is Read for a limit that is not above Stable. It takes the lock.
func (l *Log) ReadDecided(dst []byte, from, limit ids.Offset, maxBytes int) (logstate.Decided, error) {
	for {
		l.mu.RLock()
		generation, floor := l.generation, l.abortFloor()
		l.mu.RUnlock()
		chunk, err := l.Read(dst, from, limit, maxBytes)
		if err != nil {
			return logstate.Decided{}, err
		}
		aborts, err := l.aborts(from, chunk.Next)

		// The chunk may have records that were dropped after it was read, and their abort with them.
		l.mu.RLock()
		overtaken := l.generation != generation || l.abortFloor() > max(floor, from)
		l.mu.RUnlock()
		if !overtaken {
			return logstate.Decided{Chunk: chunk, Aborts: aborts}, err
		}
	}
}

// aborts returns those that overlap [from, next), sorted by First. It takes the lock, and reads the catalogue without it.
func (l *Log) aborts(from, next ids.Offset) ([]logstate.Abort, error) {
	l.mu.RLock()
	t := &l.transactions
	from = max(from, l.abortFloor())
	aborts := t.state.Aborts(from, next)
	for _, a := range t.storing {
		if a.Overlaps(from, next) {
			aborts = append(aborts, a)
		}
	}
	storedNext := t.storedNext
	l.mu.RUnlock()

	var err error
	if from < storedNext {
		err = l.engine.use(func() error {
			return l.engine.db.ScanAborts(l.id, from, storedNext, func(a logstate.Abort) bool {
				if a.Overlaps(from, next) {
					aborts = append(aborts, a)
				}
				return a.Stable < next
			})
		})
	}
	logstate.SortAborts(aborts)
	return aborts, err
}

// abortWindow bounds the aborts that a round of compaction holds at once, by the offsets that it looks up together.
const abortWindow = 4096

// abortFinder says which of a log's batches are aborted. It is quick if they come in order.
type abortFinder struct {
	log        *Log
	from, next ids.Offset
	byProducer map[int64][]logstate.Abort
}

// aborted takes the log's lock.
func (f *abortFinder) aborted(b record.Batch) (bool, error) {
	if !b.Transactional() || b.Control() {
		return false, nil
	}
	if base := b.BaseOffset(); base < f.from || base >= f.next {
		aborts, err := f.log.aborts(base, base+abortWindow)
		if err != nil {
			return false, err
		}
		*f = abortFinder{log: f.log, from: base, next: base + abortWindow, byProducer: map[int64][]logstate.Abort{}}
		for _, a := range aborts {
			f.byProducer[a.Producer] = append(f.byProducer[a.Producer], a)
		}
	}
	return slices.ContainsFunc(f.byProducer[b.ProducerID()], func(a logstate.Abort) bool { return a.Hides(b) }), nil
}
