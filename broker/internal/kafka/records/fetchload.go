package records

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/record"
)

// maxLoadedBytes bounds what one fetch has loaded and is loading. It is more than a
// response holds, since a partition may turn out to have much less than its limit.
const maxLoadedBytes = 2 * maxFetchBytes

// load reads the partitions whose records are only in the shared store, side by side and under one
// deadline, and reports whether there are any. One that misses its turn gets no
// records this time. A read that has begun goes on in the store's cache, for the next fetch.
func (f *fetching) load(ctx context.Context, out *conn.Output) bool {
	offloaded := f.findOffloaded()
	if len(offloaded) == 0 {
		return false
	}
	if !out.AwaitQuota(ctx) {
		return true
	}
	othersReady := f.hasLocalRecords()
	wait := f.api.replicas.SharedStore().ClientWait()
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
		granted := f.reserveLoad(starting, share, out, limit)
		if !granted {
			break
		}
		loads.Go(func() error {
			defer f.api.loading.Release(int64(limit))
			p.load(ctx, limit, othersReady)
			out.Correct(cap(p.loaded) - limit)
			share.Release(int64(max(limit-len(p.loaded), 0)))
			total := loaded.Add(int64(len(p.loaded)))
			if len(p.loaded) > 0 && total >= int64(f.maxBytes()) {
				enough()
			}
			return nil
		})
	}
	_ = loads.Wait() // each has put its error in its part
	return true
}

// reserveLoad takes n bytes from the request's share, from what the node may be loading, and from the memory for responses.
func (f *fetching) reserveLoad(ctx context.Context, share *semaphore.Weighted, out *conn.Output, n int) (granted bool) {
	if err := share.Acquire(ctx, int64(n)); err != nil {
		return false
	}
	if err := f.api.loading.Acquire(ctx, int64(n)); err != nil {
		return false
	}
	granted, _ = out.Reserve(ctx, n) // its only error is that of the context
	if !granted {
		f.api.loading.Release(int64(n))
	}
	return granted
}

// findOffloaded marks and returns the parts whose records are only in the shared store.
func (f *fetching) findOffloaded() (offloaded []*fetchPart) {
	for i := range f.parts {
		p := &f.parts[i]
		p.offloaded = p.readHere() && p.reader.Offloaded(p.from)
		if p.offloaded {
			offloaded = append(offloaded, p)
		}
	}
	return offloaded
}

// hasLocalRecords reports whether a part could be answered from this node's disk.
func (f *fetching) hasLocalRecords() bool {
	for i := range f.parts {
		p := &f.parts[i]
		if !p.readHere() || p.offloaded {
			continue
		}
		offsets, err := p.reader.KnownOffsets()
		if err == nil && p.from < f.isolation().Limit(offsets) {
			return true
		}
	}
	return false
}

// load reads a part from the shared store. It is no error if a brief wait was too short.
func (p *fetchPart) load(ctx context.Context, limit int, brief bool) {
	read, err := p.reader.ReadOffloaded(ctx, p.from, limit)
	switch {
	case err == nil && read.Batches == nil:
		p.loaded = record.Batches{}
	case err == nil:
		p.loaded = read.Batches
		p.loadedAborts = read.Aborts
	case ctx.Err() == nil || !brief:
		p.err = err
	}
}
