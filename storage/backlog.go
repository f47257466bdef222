package storage

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// backlog is what the catalogue has yet to learn of one log. It also numbers
// the log's commits, so that a caller can wait for the one that stores its change.
//
// A commit takes all the edits, in the sequence in which they were made, and
// stores them as one step. A file is unlinked only after that step is synced,
// because until then the stored catalogue may count on it.
//
// All its methods need the log's lock.
type backlog struct {
	edits    []edit
	removals []removal
	newFile  bool // The edits catalogue a file for the first time.

	catalogued   bool // The catalogue knows the log, or is about to.
	storedEpochs int  // So many epochs are stored. It is -1 if they must be written again.
	lazy         bool // The next commit was asked for by a tick.

	// Commits are numbered from 1. The one in flight, if there is one, is begun and not done.
	begun, done uint64
	progress    chan struct{} // The next commit to end closes it. It is nil unless somebody waits.
}

// edit is one change to what the catalogue says of a log.
type edit func(*catalog.Batch, ids.Partition)

func (b *backlog) add(e edit) { b.edits = append(b.edits, e) }

// putSegment stores a segment's summary as it is now, and some of its tables.
func (b *backlog) putSegment(f *file, tables []segment.Table) {
	summary := f.Segment
	tables = slices.Clone(tables)
	f.edited = b.nextCommit()
	b.add(func(batch *catalog.Batch, id ids.Partition) {
		batch.PutSegment(id, summary)
		for _, t := range tables {
			batch.PutTable(id, summary.ID, t)
		}
	})
}

func (b *backlog) noteNewFile() { b.newFile = true }

// deleteTables forgets a segment's tables from a position on.
func (b *backlog) deleteTables(file segment.ID, pos int64) {
	b.add(func(batch *catalog.Batch, id ids.Partition) { batch.DeleteTables(id, file, pos) })
}

// deleteSegment forgets a segment, and then has its file removed.
func (b *backlog) deleteSegment(f *file) {
	b.add(func(batch *catalog.Batch, id ids.Partition) { batch.DeleteSegment(id, f.ID) })
	b.remove(f.removal())
}

// remove has a file removed after the next commit.
func (b *backlog) remove(r removal) { b.removals = append(b.removals, r) }

func (b *backlog) deleteTail(from, next ids.Offset) {
	if from < next {
		b.add(func(batch *catalog.Batch, id ids.Partition) { batch.DeleteTail(id, from, next) })
	}
}

// deleteLog forgets the log's head, epochs and snapshot.
func (b *backlog) deleteLog() { b.add((*catalog.Batch).DeleteLog) }

// restartEpochs is for a log that was wiped, and so has no epoch stored.
func (b *backlog) restartEpochs() { b.storedEpochs = 0 }

// rewriteEpochs is for a log that was cut. Other epochs may take the place of the stored ones, so their number proves nothing.
func (b *backlog) rewriteEpochs() { b.storedEpochs = -1 }

// beginCommit moves the edits into a batch. It returns the files to remove
// once that is synced, and whether the batch catalogues a file for the first time.
func (b *backlog) beginCommit(batch *catalog.Batch, id ids.Partition) (removals []removal, newFile bool) {
	for _, apply := range b.edits {
		apply(batch, id)
	}
	removals, newFile = b.removals, b.newFile
	b.edits = nil
	b.removals = nil
	b.newFile = false
	b.begun++
	return removals, newFile
}

// storeEpochs adds the epochs to the commit that has begun, unless they are stored.
func (b *backlog) storeEpochs(batch *catalog.Batch, id ids.Partition, epochs logstate.Epochs) {
	if len(epochs) != b.storedEpochs {
		batch.PutEpochs(id, epochs)
		b.storedEpochs = len(epochs)
	}
}

// storeHead completes the log's part of the commit that has begun.
func (b *backlog) storeHead(batch *catalog.Batch, id ids.Partition, head catalog.Head) {
	batch.PutHead(id, head)
	b.catalogued = true
	b.lazy = false
}

// endCommit notes that the commit in flight is synced, and wakes those who wait.
func (b *backlog) endCommit() {
	b.done = b.begun
	if b.progress != nil {
		close(b.progress)
		b.progress = nil
	}
}

// nextCommit is the number of the commit that will store a change made now.
func (b *backlog) nextCommit() uint64 { return b.begun + 1 }

func (b *backlog) isDone(commit uint64) bool { return commit <= b.done }

// watch returns a channel that is closed when a commit next ends.
func (b *backlog) watch() <-chan struct{} {
	if b.progress == nil {
		b.progress = make(chan struct{})
	}
	return b.progress
}
