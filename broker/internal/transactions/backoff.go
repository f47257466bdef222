package transactions

import (
	"context"
	"time"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
)

const shortestPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond

// backoff spaces the tries to reach a leader. News in the metadata cuts a pause short.
type backoff struct {
	metadata shard.Metadata
	changed  <-chan struct{}
	pause    time.Duration
}

// newBackoff is called before the first try.
func newBackoff(m shard.Metadata) *backoff {
	return &backoff{metadata: m, changed: m.Changed(), pause: shortestPause}
}

func (b *backoff) wait(ctx context.Context) {
	select {
	case <-b.changed:
	case <-time.After(b.pause):
	case <-ctx.Done():
	}
	b.changed = b.metadata.Changed()
	b.pause = min(2*b.pause, longestPause)
}
