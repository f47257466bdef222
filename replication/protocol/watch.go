package protocol

import "slices"

// Event is something that a request may wait for. The end of a tenure counts as all of them.
type Event uint8

// The events.
const (
	Committed Event = 1 << iota // The high watermark has risen, or a following has ended.
	Durable                     // More records are synced here, or a replica has synced its log start.
	Released                    // Writes are no longer held.
	Trimmed                     // The log starts later for clients.
)

// Watcher hears of events. Wake is called under the replica's lock, so it must neither block nor call the replica.
type Watcher interface{ Wake() }

type watch struct {
	events  Event
	watcher Watcher
}

// Watch wakes a watcher after each of the events. It takes the lock.
func (r *Replica) Watch(events Event, watcher Watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watches = append(r.watches, watch{events, watcher})
	if events&Trimmed != 0 {
		r.readers.Add(1)
	}
}

// Unwatch undoes Watch. It takes the lock.
func (r *Replica) Unwatch(watcher Watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watches = slices.DeleteFunc(r.watches, func(w watch) bool {
		if w.watcher == watcher && w.events&Trimmed != 0 {
			r.readers.Add(-1)
		}
		return w.watcher == watcher
	})
}

// Readers counts the watchers that read the log, which are those who care where it starts. It takes no lock.
func (r *Replica) Readers() int { return int(r.readers.Load()) }

// notify wakes the watchers of any of the events. It needs the lock.
func (r *Replica) notify(events Event) {
	for _, w := range r.watches {
		if w.events&events != 0 {
			w.watcher.Wake()
		}
	}
}
