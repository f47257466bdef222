package storage

import (
	"iter"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
)

const (
	// replayBytes may be appended before the derived state is stored again, and
	// replayPerEntry more for each of its entries, so that snapshots are a small
	// share of what is written. The first freeEntries cost nothing in a lazy commit.
	replayBytes    = 256 << 10
	replayPerEntry = 1 << 10
	freeEntries    = 16
)

// derived keeps a log's logstate.Derived in step with its batches, and decides
// when a snapshot of it is stored. It does not know what the state means.
//
// A snapshot with every commit could be many times the size of the records. So
// the stored snapshot lags, and a restart replays the batches in [snapshot.at,
// replayEnd) on top of it. The log must therefore still hold those batches:
// before retention or compaction takes one, a new snapshot is stored.
//
// The snapshot may also lie above the log's stored end. It holds only what is
// committed, and those batches come again from another replica.
//
// All its methods need the log's lock.
type derived struct {
	state     logstate.Derived
	replayEnd ids.Offset // The state needs no batch above it.
	snapshot  snapshot
}

// snapshot describes what is stored of the derived state.
type snapshot struct {
	at         ids.Offset // It holds for this offset.
	changes    uint64     // It was taken when the state's Changes was this.
	bytesSince int64      // So much was appended since.
	due        bool       // It may not lag at the next commit.
	replaced   bool       // It is of another state, so changes means nothing.
}

// append feeds the state the batches of one append.
func (d *derived) append(batches iter.Seq[record.Batch]) {
	for b := range batches {
		d.snapshot.bytesSince += int64(len(b))
		needed := d.state.Append(b)
		if needed {
			d.replayEnd = b.NextOffset()
		}
	}
}

// restore takes the state from its stored snapshot. The caller then replays the batches that the snapshot lacks.
func (d *derived) restore(stored *catalog.Log) error {
	state, err := logstate.RestoreDerived(stored.SnapshotAt, stored.Snapshot)
	if err != nil {
		return err
	}
	*d = derived{state: state, replayEnd: stored.ReplayEnd, snapshot: snapshot{at: stored.SnapshotAt}}
	return nil
}

func (d *derived) truncate(end ids.Offset) {
	d.state.Truncate(end)
	d.replayEnd = min(d.replayEnd, end)
}

// restart begins with another state, for a log whose batches and stored snapshot are being deleted.
func (d *derived) restart(state logstate.Derived) {
	*d = derived{state: state, snapshot: snapshot{at: state.At(), due: true, replaced: state.Len() > 0}}
}

// forget puts a state that remembers nothing below end in the place of the present one.
func (d *derived) forget(end ids.Offset) {
	d.state = logstate.NewDerived(end)
	d.snapshot = snapshot{at: end, due: true, replaced: true}
}

// requireSnapshot has the next commit store the state, if it has changed.
func (d *derived) requireSnapshot() { d.snapshot.due = true }

// hasChanged reports whether the state has changed since its last snapshot.
func (d *derived) hasChanged() bool { return d.state.Changes() != d.snapshot.changes }

// store adds a snapshot to a commit, if the stored one is out of date and may not lag any further.
func (d *derived) store(batch *catalog.Batch, id ids.Partition, start ids.Offset, lazy bool) {
	if d.hasChanged() || d.snapshot.replaced {
		if d.mayLag(start, lazy) {
			return
		}
		_, encoded := d.state.Snapshot()
		batch.PutDerived(id, encoded)
	}
	d.snapshot = snapshot{at: d.state.At(), changes: d.state.Changes()}
}

func (d *derived) mayLag(start ids.Offset, lazy bool) bool {
	entries := int64(d.state.Len())
	allowed := replayBytes + entries*replayPerEntry
	if lazy {
		allowed = (entries - freeEntries) * replayPerEntry
	}
	canReplay := !d.snapshot.due && d.snapshot.at >= start
	return canReplay && d.snapshot.bytesSince < allowed
}
