package fresh

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// awayMetadata knows no leader, and learns of index 2 from a Sync once the quorum is back.
type awayMetadata struct {
	Quorum
	back   chan struct{}
	frozen time.Duration // how long the next Sync overruns its deadline

	mu    sync.Mutex
	index uint64
}

func (*awayMetadata) Leader() ids.Node { return ids.NoNode }

func (m *awayMetadata) State() *metadata.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &metadata.State{Index: m.index}
}

func (m *awayMetadata) Sync(ctx context.Context) error {
	m.mu.Lock()
	frozen := m.frozen
	m.frozen = 0
	m.mu.Unlock()
	time.Sleep(frozen)
	select {
	case <-m.back:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.index = 2
	return nil
}

func TestMetadataIsQuickWithoutAQuorumAndFreshAfterAFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &awayMetadata{back: make(chan struct{}), index: 1}
		node := New(m)
		go node.WatchQuorum(t.Context())
		time.Sleep(freshTimeout + time.Millisecond)
		for range 20 {
			began := time.Now()
			if state := node.Fresh(t.Context()); state.Index != 1 || time.Since(began) > 0 {
				t.Fatalf("without a quorum: index %d after %v", state.Index, time.Since(began))
			}
			time.Sleep(probeEvery / 4)
		}

		const freeze = time.Minute
		m.mu.Lock()
		m.frozen = freeze
		m.mu.Unlock()
		time.Sleep(probeEvery + freeze)
		time.AfterFunc(probeEvery, func() { close(m.back) })
		if state := node.Fresh(t.Context()); state.Index != 2 {
			t.Error("after a freeze, the node answered before it had found the quorum")
		}
	})
}
