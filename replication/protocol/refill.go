package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// ErrNotRestoring means that records from a backup were sent to a topic that clients may use.
var ErrNotRestoring = errors.New("the topic is not being restored")

// Refill appends verified batches from a backup at the offsets that they had. It does nothing unless the log ends where
// the chunk begins, so it may be repeated. The batches get this epoch, and so the log's epochs are like any other's.
//
// A log that starts above 0 begins with a gap, as compaction leaves them. A reset would count as committed
// before any follower had it. Refill takes the lock.
func (t *Tenure) Refill(chunk logstate.Chunk) error {
	r := t.r
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case t.final != nil:
		return ErrNotLeader
	case t.holding || t.behindStore():
		return ErrHeld
	case !r.restoring:
		return ErrNotRestoring
	case r.belowMinISR():
		return r.tooFewReplicas()
	case chunk.From != r.log.Bounds().End || chunk.Next == chunk.From:
		return nil
	}
	if full := t.fullNode(); full != ids.NoNode {
		return fullDisk(full)
	}
	for b := range chunk.Batches.All() {
		b.Stamp(b.BaseOffset(), r.part.Epoch)
	}
	_, err := t.write(chunk)
	return err
}
