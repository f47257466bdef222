// Package custody is what a storage engine notes about itself, so that a node
// can tell whether its logs are what the metadata takes them for. It has no
// goroutine or clock, and touches no disk but through the engine that it is given.
//
// A disk that is restored from an older copy looks whole from within. So the
// node counts up a mark on it while it takes writes, and the metadata keeps the
// latest. A disk that is behind its mark there has gone back in time.
package custody

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Storage is what a Ledger needs of the storage engine.
type Storage interface {
	Disk() ids.Disk
	// Renew draws a new disk id, durably.
	Renew() error
	Note() ([]byte, error)
	// SetNote returns once the note is synced, behind all records that are.
	SetNote([]byte) error
	Partitions() []ids.Partition
}

// A mark is a count, followed by a nonce that tells the incarnations on one disk apart. A
// restored disk counts through the same numbers again, but with another nonce.
const (
	nonceBits = 24
	nonceMask = 1<<nonceBits - 1
)

// note is what the disk keeps.
type note struct {
	Mark metadata.Mark `json:"mark"`
	// Generation is the rebuild of the quorum under which the disk last served.
	Generation uint64 `json:"generation,omitempty"`
	// Doubted are the logs that may hold records of which the metadata knows nothing.
	Doubted []ids.Partition `json:"doubted,omitempty"`
}

// Ledger is a disk's note. It is safe for concurrent use.
//
// Its lock guards the note in memory. Check, Begin and Advance first take saving, and hold that while they write.
type Ledger struct {
	storage Storage
	opened  metadata.Mark // The disk was here at Open.
	// OnDoubt is told before a note lists a log in doubt, and after one lists none. It may be replaced until Begin.
	OnDoubt func(doubts bool) error

	saving sync.Mutex    // It is held across a write, so that mu need not be.
	nonce  metadata.Mark // saving guards it.
	mu     sync.Mutex
	note   note
}

// Open reads a disk's note. A disk without one is at mark 0.
func Open(storage Storage) (*Ledger, error) {
	l := &Ledger{storage: storage, OnDoubt: func(bool) error { return nil }}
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

// Disk is the id under which the disk may register. It has nothing to do with the lock.
func (l *Ledger) Disk() ids.Disk { return l.storage.Disk() }

// Mark is the latest mark that is synced. It takes the lock.
func (l *Ledger) Mark() metadata.Mark { return l.read().Mark }

// Doubted lists the logs that were in doubt when the note was last written. It takes the lock.
func (l *Ledger) Doubted() []ids.Partition { return l.read().Doubted }

// Check holds the disk against a mark that committed metadata has for it.
// A disk that has never been at that mark gets a new disk id, and so counts as
// wiped. Its logs stay. Check may be called at any time. It takes the lock.
func (l *Ledger) Check(committed metadata.Mark) (wentBack bool, err error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	earlier := committed>>nonceBits < l.opened>>nonceBits || committed == l.opened
	ofThisIncarnation := committed <= l.Mark() && committed > l.opened && committed&nonceMask == l.nonce
	if earlier || ofThisIncarnation {
		return false, nil
	}
	return true, l.storage.Renew()
}

// Assume gives the generation of a disk that has no note, as one of format 1 has not. It takes the lock.
func (l *Ledger) Assume(generation uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.note.Mark == 0 {
		l.note.Generation = generation
	}
}

// Begin notes the start of an incarnation, with a random number of its own. It takes the lock.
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

// Advance raises the mark if the disk has taken writes, or other logs are in doubt by now. It takes the lock.
func (l *Ledger) Advance(written bool, doubted []ids.Partition) error {
	if !written && slices.Equal(doubted, l.Doubted()) {
		return nil
	}
	return l.advance(func(n *note) { n.Doubted = doubted })
}

// advance edits the note, raises its mark and stores it. It takes the lock.
func (l *Ledger) advance(edit func(*note)) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	next := l.read()
	edit(&next)
	count := next.Mark>>nonceBits + 1
	next.Mark = count<<nonceBits | l.nonce
	raw, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := l.store(raw, len(next.Doubted) > 0); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note = next
	return nil
}

// store writes a note. It needs saving.
func (l *Ledger) store(raw []byte, doubts bool) error {
	if doubts {
		if err := l.OnDoubt(true); err != nil {
			return err
		}
	}
	if err := l.storage.SetNote(raw); err != nil {
		return fmt.Errorf("cannot write the store's note: %w", err)
	}
	if !doubts {
		_ = l.OnDoubt(false) // The note stands, and the next one tells it again.
	}
	return nil
}

// read returns the note as it is synced. It takes the lock.
func (l *Ledger) read() note {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.note
}
