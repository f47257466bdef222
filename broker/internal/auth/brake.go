package auth

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// freeFailures are those of someone who mistypes.
	freeFailures = 5
	// The delay doubles from firstDelay with each further failure. maxDelay is within every stock client's patience.
	firstDelay = 100 * time.Millisecond
	maxDelay   = 2 * time.Second
	// forgetAfter is how long a source must go without a failure.
	forgetAfter = time.Minute
	// maxSources bounds each of the brake's maps.
	maxSources = 10_000
)

// brake slows the logins of a source whose logins have failed, and never refuses one. The delay comes before the
// check, for right and wrong passwords alike: a guesser would take a late answer for a no, and not wait for it.
// Each of its methods takes the lock.
type brake struct {
	mu      sync.Mutex
	sources map[netip.Prefix]*failures
	// regulars are those whose latest login has succeeded. A guesser behind the same address does not slow them.
	regulars map[visitor]bool
}

type failures struct {
	count int
	last  time.Time
	// hashing lets the source's slowed logins hash one at a time, so that those of others wait for one of them at most.
	hashing chan struct{}
}

// visitor is a name that logs in from a source.
type visitor struct {
	source netip.Prefix
	name   string
}

// visitorOf takes a /64 for one source, since a single machine may have all its addresses.
func visitorOf(from netip.Addr, name string) visitor {
	from = from.Unmap()
	source, _ := from.Prefix(min(from.BitLen(), 64)) // The length fits the address.
	return visitor{source: source, name: name}
}

func newBrake() *brake {
	return &brake{sources: map[netip.Prefix]*failures{}, regulars: map[visitor]bool{}}
}

// delay returns how long a login must wait. If it must, it also needs a place in hashing.
func (b *brake) delay(v visitor, now time.Time) (delay time.Duration, hashing chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.sources[v.source]
	if f == nil || f.count < freeFailures || now.Sub(f.last) >= forgetAfter || b.regulars[v] {
		return 0, nil
	}
	doublings := min(f.count-freeFailures, 10)
	return min(firstDelay<<doublings, maxDelay), f.hashing
}

func (b *brake) succeeded(v visitor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.regulars[v] {
		makeRoom(b.regulars)
		b.regulars[v] = true
	}
}

func (b *brake) failed(v visitor, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.regulars, v)
	f := b.sources[v.source]
	if f == nil || now.Sub(f.last) >= forgetAfter {
		makeRoom(b.sources)
		f = &failures{hashing: make(chan struct{}, 1)}
		b.sources[v.source] = f
	}
	f.count++
	f.last = now
}

// makeRoom drops any one entry of a full map.
func makeRoom[K comparable, V any](m map[K]V) {
	for key := range m {
		if len(m) < maxSources {
			return
		}
		delete(m, key)
	}
}
