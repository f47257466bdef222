package replication

import (
	"context"
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

var errPurgedMeanwhile = errors.New("compaction has dropped tombstones during the read")

// Excerpt is a part of a log, with what a backup needs to fit it to the part before.
type Excerpt struct {
	logstate.Chunk
	// Purged is the log's, all through the read.
	Purged ids.Offset
}

// Excerpt reads committed batches in [from, limit) for a backup, from the disk or from the shared store.
func (r *Reader) Excerpt(ctx context.Context, from, limit ids.Offset, maxBytes int) (e Excerpt, err error) {
	e.Purged = r.log.Bounds().Purged
	if part, localStart := r.offloaded(); part != nil && from < localStart {
		e.Chunk, err = r.shared.Block(ctx, part, from, limit)
	} else {
		e.Chunk, err = r.log.Read(nil, from, limit, maxBytes)
	}
	if err == nil && r.log.Bounds().Purged != e.Purged {
		err = errPurgedMeanwhile
	}
	return e, r.readError(err)
}
