package remote

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/cluster"
)

const (
	// cacheBytes bounds what is kept of the store, with what is on its way.
	cacheBytes = 64 << 20
	// maxLoads bounds the reads under way, so that old history cannot crowd out the tail.
	maxLoads = 32
	// loadFor bounds one read. It goes on after its caller has given up, for the next try.
	loadFor = 30 * time.Second
)

// ErrBusy says nothing against the store.
var ErrBusy = errors.New("too many reads from the shared store are under way")

type piece struct {
	key string
	cluster.Range
}

type entry struct {
	piece
	done chan struct{}
	data []byte
	err  error
}

func (e *entry) wait(ctx context.Context) ([]byte, error) {
	select {
	case <-e.done:
		return e.data, e.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// cache holds the pieces that were used last, and loads each only once at a time.
type cache struct {
	ctx   context.Context
	end   context.CancelFunc
	loads sync.WaitGroup

	mu      sync.Mutex
	entries map[piece]*list.Element
	recent  list.List // of *entry, the latest in front
	bytes   int64
	loading int
}

func newCache() *cache {
	c := &cache{entries: map[piece]*list.Element{}}
	c.ctx, c.end = context.WithCancel(context.Background())
	return c
}

func (c *cache) close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.loads.Wait()
}

func (c *cache) load(p piece, fetch func(context.Context) ([]byte, error)) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.entries[p]; known != nil {
		c.recent.MoveToFront(known)
		return known.Value.(*entry)
	}
	e := &entry{piece: p, done: make(chan struct{})}
	if c.loading == maxLoads || c.ctx.Err() != nil {
		e.err = ErrBusy
		close(e.done)
		return e
	}
	element := c.recent.PushFront(e)
	c.entries[p], c.bytes, c.loading = element, c.bytes+p.Size, c.loading+1
	for c.bytes > cacheBytes && c.recent.Len() > 1 {
		c.drop(c.recent.Back())
	}
	c.loads.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, loadFor)
		defer cancel()
		e.data, e.err = fetch(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.loading--; e.err != nil && c.entries[p] == element {
			c.drop(element)
		}
		close(e.done)
	})
	return e
}

func (c *cache) drop(element *list.Element) {
	e := c.recent.Remove(element).(*entry)
	delete(c.entries, e.piece)
	c.bytes -= e.Size
}
