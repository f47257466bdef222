package kafka

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/internal/record"
)

const (
	// maxConcurrentLoads is how many partitions of one request are read from the shared store at once.
	maxConcurrentLoads = 32
	// maxLoadedBytes bounds what one fetch has loaded and is loading. It is more than a
	// response holds, since a partition may turn out to have much less than its limit.
	maxLoadedBytes = 2 * maxFetchBytes
	// maxLoadingBytes bounds what all requests are loading, so that a slow store leaves memory for the logs' tails.
	maxLoadingBytes = 64 << 20
)

// load reads the partitions whose records are only in the shared store, side by side and under one
// deadline, and reports whether there are any. One that misses its turn gets no
// records this time. A read that has begun goes on in the store's cache, for the next fetch.
func (f *fetching) load(ctx context.Context, out *output) bool {
	offloaded, othersReady := f.findOffloaded()
	if len(offloaded) == 0 {
		return false
	}
	wait := f.srv.cfg.Replicas.SharedStore().ClientWait()
	if othersReady {
		wait = min(wait, maxHoldOfOthers)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	starting, enough := context.WithCancel(ctx)
	defer enough()

	var loads errgroup.Group
	loads.SetLimit(maxConcurrentLoads)
	var loaded atomic.Int64
	share := semaphore.NewWeighted(maxLoadedBytes)
	for _, p := range offloaded {
		limit := max(min(p.maxBytes, f.maxBytes()), 1)
		if share.Acquire(starting, int64(limit)) != nil || f.srv.loading.Acquire(starting, int64(limit)) != nil {
			break
		}
		if granted, _ := out.reserve(starting, limit); !granted { // its only error is that of the context
			f.srv.loading.Release(int64(limit))
			break
		}
		loads.Go(func() error {
			defer f.srv.loading.Release(int64(limit))
			p.load(ctx, limit, othersReady)
			out.lease.add(cap(p.loaded) - limit)
			share.Release(int64(max(limit-len(p.loaded), 0)))
			if len(p.loaded) > 0 && loaded.Add(int64(len(p.loaded))) >= int64(f.maxBytes()) {
				enough()
			}
			return nil
		})
	}
	_ = loads.Wait() // each has put its error in its part
	return true
}

// findOffloaded also reports whether another partition has records on this node.
func (f *fetching) findOffloaded() (offloaded []*fetchPart, othersReady bool) {
	for i := range f.parts {
		p := &f.parts[i]
		p.offloaded = p.err == nil && p.reader.Offloaded(p.from)
		if p.offloaded {
			offloaded = append(offloaded, p)
		}
	}
	if len(offloaded) == 0 {
		return nil, false
	}
	for i := range f.parts {
		if p := &f.parts[i]; p.err == nil && !p.offloaded {
			offsets, err := p.reader.KnownOffsets()
			othersReady = othersReady || err == nil && p.from < offsets.Committed
		}
	}
	return offloaded, othersReady
}

// load takes it for no error if a brief wait was too short.
func (p *fetchPart) load(ctx context.Context, limit int, brief bool) {
	batches, err := p.reader.ReadOffloaded(ctx, p.from, limit)
	switch {
	case err == nil && batches == nil:
		p.loaded = record.Batches{}
	case err == nil:
		p.loaded = batches
	case ctx.Err() == nil || !brief:
		p.err = err
	}
}
