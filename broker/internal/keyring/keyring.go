// Package keyring holds a node's certificates, authorities and cluster secrets, and takes up new ones from their files.
// It refuses what would shut clients out or cut the node off, and then keeps what it had. It has no goroutine and writes no log.
// No error or description of this package holds a key or a secret.
package keyring

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebb/ebb/internal/peer"
)

// Keyring is safe for concurrent use. Its lock guards the sources, and a method says if it takes or needs it.
type Keyring struct {
	keys  atomic.Pointer[Keys]
	peers *peer.Security

	mu      sync.Mutex
	sources []*source
}

// Event says that the files of a flag were taken up or refused.
type Event struct {
	Flag string
	// InUse describes what the node has of that flag afterwards.
	InUse string
	// Refusal is nil if they were taken up.
	Refusal error
}

// Open reads the files, whose contents take the place of what is given.
func Open(given Keys, files Files) (*Keyring, error) {
	sources, err := files.sources()
	if err != nil {
		return nil, err
	}
	keys := &given
	for _, s := range sources {
		s.seen = s.look((*file).open)
		keys, err = s.applied(keys)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.flag, err)
		}
		s.inUse = s.seen
	}
	k := &Keyring{sources: sources, peers: peer.NewSecurity(keys.forPeers())}
	k.keys.Store(keys)
	return k, nil
}

// Keys returns what is in use now.
func (k *Keyring) Keys() *Keys { return k.keys.Load() }

// Peers is the security between nodes, which follows the keys.
func (k *Keyring) Peers() *peer.Security { return k.peers }

// Check finds at a node's start what would otherwise fail every connection to a port.
func (k *Keyring) Check(around Surroundings) error {
	start := change{Surroundings: around, to: k.Keys()}
	for _, name := range slices.Sorted(maps.Keys(start.to.Pairs)) {
		if err := start.checkPair(name); err != nil {
			return fmt.Errorf("%s: %w", pairFlag(name, "cert"), err)
		}
	}
	return start.checkApart()
}

// Poll takes up the files that have changed, once they are the same at two polls in a row. So it does not
// act on a file that is half written. It tries a refused file again, but tells of it only once. It takes the lock.
func (k *Keyring) Poll(around Surroundings) []Event {
	k.mu.Lock()
	defer k.mu.Unlock()
	var steady []*source
	for _, s := range k.sources {
		before := s.seen
		s.seen = s.look((*file).read)
		if s.seen.same(before) {
			steady = append(steady, s)
		}
	}
	return k.takeUp(steady, around)
}

// Reload takes up the files as they are, and tells of every refusal. It takes the lock.
func (k *Keyring) Reload(around Surroundings) []Event {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sources {
		s.seen = s.look((*file).read)
		s.refusal = nil
	}
	return k.takeUp(k.sources, around)
}

// takeUp takes one source at a time, so that each step is one that other nodes can follow. It needs the lock.
func (k *Keyring) takeUp(sources []*source, around Surroundings) []Event {
	var waiting []*source
	offered := k.Keys()
	for _, s := range sources {
		if s.seen.same(s.inUse) {
			s.refusal = nil
			continue
		}
		waiting = append(waiting, s)
		if next, err := s.applied(offered); err == nil {
			offered = next
		}
	}
	var events []Event
	refusals := map[*source]error{}
	// One that is taken up may clear the way for another, so the round then begins again.
	for i := 0; i < len(waiting); i++ {
		s := waiting[i]
		refusals[s] = k.try(s, change{Surroundings: around, from: k.Keys(), offered: offered})
		if refusals[s] == nil {
			events = append(events, k.event(s))
			waiting = slices.Delete(waiting, i, i+1)
			i = -1
		}
	}
	for _, s := range waiting {
		told := s.refusal != nil && s.refusal.Error() == refusals[s].Error()
		s.refusal = refusals[s]
		if !told {
			events = append(events, k.event(s))
		}
	}
	return events
}

// try puts a source in use, or says why not. It needs the lock.
func (k *Keyring) try(s *source, c change) (err error) {
	c.to, err = s.applied(c.from)
	if err == nil {
		err = s.check(c)
	}
	if err != nil {
		return err
	}
	s.inUse = s.seen
	s.refusal = nil
	k.keys.Store(c.to)
	k.peers.Replace(c.to.forPeers())
	return nil
}

// event needs the lock.
func (k *Keyring) event(s *source) Event {
	return Event{Flag: s.flag, InUse: s.describe(k.Keys()), Refusal: s.refusal}
}

// Refused lists the refusals that stand. It takes the lock.
func (k *Keyring) Refused() []Event {
	k.mu.Lock()
	defer k.mu.Unlock()
	var refused []Event
	for _, s := range k.sources {
		if s.refusal != nil {
			refused = append(refused, k.event(s))
		}
	}
	return refused
}

// Unused lists the flags whose files hold something else at this moment than what is in use. It takes the lock.
func (k *Keyring) Unused() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var flags []string
	for _, s := range k.sources {
		if !s.look((*file).read).same(s.inUse) {
			flags = append(flags, s.flag)
		}
	}
	return flags
}
