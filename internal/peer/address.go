package peer

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// ErrNoAddress is returned for a node that neither the metadata nor a hello has placed.
var ErrNoAddress = errors.New("no address is known")

// entry keeps two addresses because either may be the stale one: metadata
// cannot record a move until the node that moved can be reached, and a node
// that last said hello from one place may since have registered at another.
type entry struct {
	// heard is where the node last proved to be.
	heard string
	// declared is where the metadata says that it is.
	declared string
}

// book holds the nodes' addresses. Every method takes its lock.
type book struct {
	mu      sync.Mutex
	entries map[ids.Node]entry
}

// hear notes where a node has proved to be.
func (b *book) hear(node ids.Node, address string) {
	if node == ids.NoNode || address == "" {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[node] = entry{heard: address, declared: b.entries[node].declared}
}

// candidates lists the addresses to try, the likelier first.
func (b *book) candidates(node ids.Node) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var addresses []string
	e := b.entries[node]
	if e.heard != "" {
		addresses = append(addresses, e.heard)
	}
	if e.declared != "" && e.declared != e.heard {
		addresses = append(addresses, e.declared)
	}
	return addresses
}

// SetAddress records a node's address as the metadata has it. An address from
// which the node has said hello is tried first. It takes the book's lock.
func (t *Transport) SetAddress(node ids.Node, address string) {
	t.book.mu.Lock()
	defer t.book.mu.Unlock()
	t.book.entries[node] = entry{heard: t.book.entries[node].heard, declared: address}
}

// SawAddress records that a node has just been seen at an address, as a hello from there would. It takes the book's lock.
func (t *Transport) SawAddress(node ids.Node, address string) { t.book.hear(node, address) }

// Sightings returns where each node last proved to be, for those that have. It takes the book's lock.
func (t *Transport) Sightings() map[ids.Node]string {
	t.book.mu.Lock()
	defer t.book.mu.Unlock()
	sightings := map[ids.Node]string{}
	for node, e := range t.book.entries {
		if e.heard != "" {
			sightings[node] = e.heard
		}
	}
	return sightings
}

// Listens reports whether the node's peer port takes a connection and keeps it, as it does from
// the start of its process. A proxy in front of a port that is closed takes one too, and then drops it.
func (t *Transport) Listens(ctx context.Context, node ids.Node) bool {
	const keptFor = 100 * time.Millisecond
	return slices.ContainsFunc(t.book.candidates(node), func(address string) bool {
		socket, err := connect(ctx, address)
		if err != nil {
			return false
		}
		defer socket.Close()
		_ = socket.SetReadDeadline(time.Now().Add(keptFor)) // It fails only on a closed socket, as the read then will.
		_, err = socket.Read(make([]byte, 1))
		return errors.Is(err, os.ErrDeadlineExceeded)
	})
}

// Refuses reports whether the node's peer port actively refuses connections,
// which means that its process is gone. Silence proves nothing, and gives false.
func (t *Transport) Refuses(ctx context.Context, node ids.Node) bool {
	addresses := t.book.candidates(node)
	for _, address := range addresses {
		socket, err := connect(ctx, address)
		if err == nil {
			socket.Close()
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return false
		}
	}
	return len(addresses) > 0
}
