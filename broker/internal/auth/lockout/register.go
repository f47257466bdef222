// Package lockout remembers the clients that a node in transition serves, and would turn away once it is closed.
// It keeps them in memory, and decides nothing.
package lockout

import (
	"container/list"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// maxFindings bounds the memory that clients can take with ever new ids. It is more than an operator reads.
const maxFindings = 2000

// Client is whoever has sent a request.
type Client struct {
	Host string `json:"host"`
	// ID is Kafka's client id, or the user agent of HTTP.
	ID string `json:"id"`
	// User is empty without a login.
	User string `json:"user,omitempty"`
	HTTP bool   `json:"http,omitempty"`
}

// Finding is one reason for which one client would be turned away.
type Finding struct {
	Client
	Reason api.LockoutReason `json:"reason"`
	// Operation and Resource are what the ACLs deny, if that is the reason. Their zero values cannot be read back from JSON.
	Operation kmsg.ACLOperation `json:"operation,omitzero"`
	Resource  metadata.Resource `json:"resource,omitzero"`
}

// Sighting is a finding with when it last held.
type Sighting struct {
	Finding
	Connected bool      `json:"connected,omitempty"`
	Last      time.Time `json:"last"`
}

// Register is safe for concurrent use. Every method takes the lock.
type Register struct {
	mu      sync.Mutex
	entries map[Finding]*entry
	// gone has the finding of each entry without a visit, with the oldest in front.
	gone list.List
	// forgotten is when the latest finding held for which there is no room.
	forgotten time.Time
}

type entry struct {
	visits int
	// last and place are set while there is no visit.
	last  time.Time
	place *list.Element
}

// NewRegister returns an empty one.
func NewRegister() *Register { return &Register{entries: map[Finding]*entry{}} }

// hold counts a visit for a finding, and reports whether there was room for it.
func (r *Register) hold(f Finding) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[f]
	switch {
	case e != nil && e.visits == 0:
		r.gone.Remove(e.place)
	case e != nil:
	case len(r.entries) < maxFindings:
		e = &entry{}
	case r.gone.Len() > 0:
		oldest := r.gone.Remove(r.gone.Front()).(Finding)
		if last := r.entries[oldest].last; last.After(r.forgotten) {
			r.forgotten = last
		}
		delete(r.entries, oldest)
		e = &entry{}
	default:
		r.forgotten = time.Now()
		return false
	}
	e.visits++
	r.entries[f] = e
	return true
}

func (r *Register) release(f Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[f]
	e.visits--
	if e.visits == 0 {
		e.last = time.Now()
		e.place = r.gone.PushBack(f)
	}
}

// Since lists the findings that hold now or have held since a time, and reports whether those are all.
func (r *Register) Since(then time.Time) (sightings []Sighting, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for f, e := range r.entries {
		switch {
		case e.visits > 0:
			sightings = append(sightings, Sighting{Finding: f, Connected: true, Last: now})
		case e.last.After(then):
			sightings = append(sightings, Sighting{Finding: f, Last: e.last})
		}
	}
	return sightings, !r.forgotten.After(then)
}
