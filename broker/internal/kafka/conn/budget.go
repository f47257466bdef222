package conn

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Budget bounds the memory that all connections hold together.
//
// A plain semaphore would let a few clients that stop in mid-frame starve all
// others. So the smallest waiter goes first, and while anyone waits, those who
// have kept a lease for longer than the grace are evicted.
type Budget struct {
	limit int
	grace time.Duration

	mu        sync.Mutex
	used      int
	leases    map[*Lease]struct{}
	waiters   []*Lease // by size
	lastSweep time.Time
}

// Lease is a share of a budget, whose lock guards it. The nil lease is empty.
type Lease struct {
	budget  *Budget
	bytes   int
	since   time.Time
	evict   func() // nil while the node, not the client, is the reason for holding on
	granted chan struct{}
}

func newBudget(limit int, grace time.Duration) *Budget {
	return &Budget{limit: limit, grace: grace, leases: map[*Lease]struct{}{}}
}

// take waits until n bytes are free. Calling evict must soon lead to the lease's release. It takes the lock.
func (b *Budget) take(ctx context.Context, n int, evict func()) (*Lease, error) {
	l := &Lease{budget: b, bytes: min(n, b.limit), evict: evict}
	b.mu.Lock()
	if b.used+l.bytes <= b.limit {
		b.grant(l)
		b.mu.Unlock()
		return l, nil
	}
	l.granted = make(chan struct{})
	at, _ := slices.BinarySearchFunc(b.waiters, l.bytes+1, func(w *Lease, n int) int { return cmp.Compare(w.bytes, n) })
	b.waiters = slices.Insert(b.waiters, at, l)
	b.mu.Unlock()

	tick := time.NewTicker(b.grace / 4)
	defer tick.Stop()
	for {
		select {
		case <-l.granted:
			return l, nil
		case <-tick.C:
			b.sweep()
		case <-ctx.Done():
			b.mu.Lock()
			b.waiters = slices.DeleteFunc(b.waiters, func(w *Lease) bool { return w == l })
			b.mu.Unlock()
			l.Release()
			return nil, ctx.Err()
		}
	}
}

// Used is how many bytes are held. It takes the lock.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Try returns a lease that cannot be evicted, or nil if it would have to wait. It takes the lock.
func (b *Budget) Try(n int) *Lease {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.canSpare(n) {
		return nil
	}
	l := &Lease{budget: b, bytes: n}
	b.grant(l)
	return l
}

// charge accounts for memory that exists already, even past the limit. It takes the lock.
func (b *Budget) charge(n int, evict func()) *Lease {
	l := &Lease{budget: b, bytes: n, evict: evict}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.grant(l)
	return l
}

// canSpare reports whether n bytes are free and no one waits. It needs the lock.
func (b *Budget) canSpare(n int) bool { return b.used+n <= b.limit && len(b.waiters) == 0 }

// grant needs the lock.
func (b *Budget) grant(l *Lease) {
	b.used += l.bytes
	l.since = time.Now()
	b.leases[l] = struct{}{}
}

// wake lets in the waiters that fit. It needs the lock.
func (b *Budget) wake() {
	for len(b.waiters) > 0 && b.used+b.waiters[0].bytes <= b.limit {
		b.grant(b.waiters[0])
		close(b.waiters[0].granted)
		b.waiters = slices.Delete(b.waiters, 0, 1)
	}
}

// sweep evicts those who are overdue, unless another waiter has just done so. It takes the lock.
func (b *Budget) sweep() {
	var evictions []func()
	b.mu.Lock()
	if now := time.Now(); now.Sub(b.lastSweep) >= b.grace/8 {
		b.lastSweep = now
		evictions = b.overdue(now)
	}
	b.mu.Unlock()
	for _, evict := range evictions {
		evict()
	}
}

// overdue returns the evictions that let the waiters in. The largest leases go
// first, so that those who hold little are left alone. It needs the lock.
func (b *Budget) overdue(now time.Time) (evictions []func()) {
	lacking := b.used - b.limit
	for _, w := range b.waiters {
		lacking += w.bytes
	}
	var old []*Lease
	for l := range b.leases {
		if l.evict != nil && l.bytes > 0 && now.Sub(l.since) > b.grace {
			old = append(old, l)
		}
	}
	slices.SortFunc(old, func(x, y *Lease) int { return cmp.Compare(y.bytes, x.bytes) })
	for _, l := range old {
		if lacking <= 0 {
			break
		}
		lacking -= l.bytes
		evictions = append(evictions, l.evict)
	}
	return evictions
}

// grow adds n bytes if they are free and no one waits. It takes the lock.
func (l *Lease) grow(n int) bool {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.canSpare(n) {
		return false
	}
	b.used += n
	l.bytes += n
	return true
}

// resize sets the lease to what its holder turned out to need. It takes the lock.
func (l *Lease) resize(n int) {
	if l == nil {
		return
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += n - l.bytes
	l.bytes = n
	b.wake()
}

// add changes the lease by n bytes, which exist already if n is positive. It takes the lock.
func (l *Lease) add(n int) {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += n
	l.bytes += n
	b.wake()
}

// pin exempts the lease from eviction. It takes the lock.
func (l *Lease) pin() {
	if l == nil {
		return
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.evict = nil
}

// Release gives the bytes back. A second call does nothing. It takes the lock.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, held := b.leases[l]; held {
		delete(b.leases, l)
		b.used -= l.bytes
		b.wake()
	}
}
