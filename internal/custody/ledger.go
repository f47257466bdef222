// Package custody is what a store of records notes about itself, so that a node
// can tell whether its logs are what the metadata takes them for. It has no
// goroutine or clock, and touches no disk but the store that it is given.
//
// A store that is restored from an older copy looks whole from within. So the
// store counts up a mark while it takes writes, and the metadata keeps the
// latest. A store that is behind its mark there has gone back in time.
package custody

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Storage is a store of records.
type Storage interface {
	Disk() ids.Disk
	// Renew draws a new disk id, durably.
	Renew() error
	Note() ([]byte, error)
	// SetNote returns once the note is synced, behind all records that are.
	SetNote([]byte) error
	Partitions() []ids.Partition
}

// A mark is a count, followed by a nonce that tells the runs of a store apart. A
// restored store counts through the same numbers again, but with another nonce.
const (
	nonceBits = 24
	nonceMask = 1<<nonceBits - 1
)

// note is what the store keeps.
type note struct {
	Mark metadata.Mark `json:"mark"`
	// Generation is the rebuild of the quorum under which the store last served.
	Generation uint64 `json:"generation,omitempty"`
	// Doubted are the logs that may hold records of which the metadata knows nothing.
	Doubted []ids.Partition `json:"doubted,omitempty"`
}

// Ledger is a store's note. It is safe for concurrent use.
type Ledger struct {
	storage Storage
	opened  metadata.Mark // where the store was at Open

	saving sync.Mutex    // held across a write, so that mu need not be
	nonce  metadata.Mark // guarded by saving
	mu     sync.Mutex
	note   note
}

// Open reads a store's note. A store without one is at mark 0.
func Open(storage Storage) (*Ledger, error) {
	l := &Ledger{storage: storage}
	raw, err := storage.Note()
	if err == nil && raw != nil {
		err = json.Unmarshal(raw, &l.note)
	}
	if err != nil {
		return nil, fmt.Errorf("the store's note: %w", err)
	}
	l.opened = l.note.Mark
	return l, nil
}

// Disk is the id under which the store may register.
func (l *Ledger) Disk() ids.Disk { return l.storage.Disk() }

// Mark is the latest mark that is synced.
func (l *Ledger) Mark() metadata.Mark { return l.read().Mark }

// Doubted lists the logs that were in doubt when the note was last written.
func (l *Ledger) Doubted() []ids.Partition { return l.read().Doubted }

// Check holds the store against a mark that committed metadata has for its disk.
// A store that has never been at that mark gets a new disk id, and so counts as
// wiped. Its logs stay. Check may be called at any time of a run.
func (l *Ledger) Check(committed metadata.Mark) (wentBack bool, err error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	earlier := committed>>nonceBits < l.opened>>nonceBits || committed == l.opened
	ofThisRun := committed <= l.Mark() && committed > l.opened && committed&nonceMask == l.nonce
	if earlier || ofThisRun {
		return false, nil
	}
	return true, l.storage.Renew()
}

// Assume gives the generation of a store that has no note, as one of format 1 has not.
func (l *Ledger) Assume(generation uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.note.Mark == 0 {
		l.note.Generation = generation
	}
}

// Begin notes the start of a run, with a random number of its own.
//
// If the quorum was rebuilt since the last start, the metadata may have missed
// anything, and so every log is in doubt.
func (l *Ledger) Begin(generation, random uint64) error {
	return l.advance(func(n *note) {
		l.nonce = metadata.Mark(random) & nonceMask
		if n.Generation != generation {
			n.Generation = generation
			n.Doubted = l.storage.Partitions()
		}
	})
}

// Advance raises the mark if the store has taken writes, or other logs are in doubt by now.
func (l *Ledger) Advance(written bool, doubted []ids.Partition) error {
	if !written && slices.Equal(doubted, l.Doubted()) {
		return nil
	}
	return l.advance(func(n *note) { n.Doubted = doubted })
}

func (l *Ledger) advance(edit func(*note)) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	next := l.read()
	edit(&next)
	next.Mark = (next.Mark>>nonceBits+1)<<nonceBits | l.nonce
	raw, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := l.storage.SetNote(raw); err != nil {
		return fmt.Errorf("cannot write the store's note: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note = next
	return nil
}

func (l *Ledger) read() note {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.note
}
