package tier

import (
	"container/list"
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	// cacheBytes bounds what is kept of the store, with what is on its way.
	cacheBytes = 64 << 20
	// loadingBytes and maxLoads bound the reads under way, so that old history cannot crowd out
	// the tail, and so that what has arrived stays in the cache until its reader asks again.
	loadingBytes = cacheBytes / 2
	maxLoads     = 64
)

// ErrBusy says nothing against the store.
var ErrBusy = errors.New("too many reads from the shared store are under way")

type piece struct {
	key string
	metadata.Range
}

// weight is the piece's share of loadingBytes.
func (p piece) weight() int64 { return min(max(p.Size, loadingBytes/maxLoads), loadingBytes) }

// fetcher reads a piece. It goes on after its caller has given up, for the next try.
type fetcher func(context.Context) ([]byte, error)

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
	default:
	}
	select {
	case <-e.done:
		return e.data, e.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func busy() *entry {
	e := &entry{done: make(chan struct{}), err: ErrBusy}
	close(e.done)
	return e
}

// cache holds the pieces that were used last, and loads each only once at a time.
type cache struct {
	ctx    context.Context
	end    context.CancelFunc
	loads  sync.WaitGroup
	places *semaphore.Weighted

	mu      sync.Mutex
	loading map[piece]*entry
	loaded  map[piece]*list.Element
	recent  list.List // of the loaded *entry, the latest in front
	bytes   int64     // of both kinds
}

func newCache() *cache {
	c := &cache{places: semaphore.NewWeighted(loadingBytes), loading: map[piece]*entry{}, loaded: map[piece]*list.Element{}}
	c.ctx, c.end = context.WithCancel(context.Background())
	return c
}

// close takes the lock, and then waits for the loads without it.
func (c *cache) close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.loads.Wait()
}

// load waits for a place among the reads under way, until ctx ends. It takes the lock.
func (c *cache) load(ctx context.Context, p piece, fetch fetcher) *entry {
	c.mu.Lock()
	known := c.find(p)
	c.mu.Unlock()
	if known != nil {
		return known
	}
	// A reader with no time left still starts the load, for its next try.
	if !c.places.TryAcquire(p.weight()) && c.places.Acquire(ctx, p.weight()) != nil {
		return busy()
	}
	return c.start(p, fetch)
}

// loadIfIdle starts a load only if that leaves half of the places free. It takes the lock.
func (c *cache) loadIfIdle(p piece, fetch fetcher) {
	const spare = loadingBytes / 2
	if c.places.TryAcquire(p.weight() + spare) {
		c.places.Release(spare)
		c.start(p, fetch)
	}
}

// find needs the lock.
func (c *cache) find(p piece) *entry {
	if element := c.loaded[p]; element != nil {
		c.recent.MoveToFront(element)
		return element.Value.(*entry)
	}
	return c.loading[p]
}

// start takes over the piece's place. It takes the lock.
func (c *cache) start(p piece, fetch fetcher) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.find(p)
	if e == nil && c.ctx.Err() != nil {
		e = busy()
	}
	if e != nil {
		c.places.Release(p.weight())
		return e
	}
	e = &entry{piece: p, done: make(chan struct{})}
	c.loading[p] = e
	c.bytes += p.Size
	for c.bytes > cacheBytes && c.recent.Len() > 0 {
		oldest := c.recent.Remove(c.recent.Back()).(*entry)
		delete(c.loaded, oldest.piece)
		c.bytes -= oldest.Size
	}
	c.loads.Go(func() {
		e.data, e.err = fetch(c.ctx)
		c.finish(e)
	})
	return e
}

// finish takes the lock.
func (c *cache) finish(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loading, e.piece)
	if e.err == nil {
		c.loaded[e.piece] = c.recent.PushFront(e)
	} else {
		c.bytes -= e.Size
	}
	c.places.Release(e.weight())
	close(e.done)
}
