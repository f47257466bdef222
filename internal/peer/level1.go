package peer

import (
	"fmt"

	"github.com/ebb/ebb/internal/release"
)

// ofLevel1 reports whether a hello is that of a node of level 1, which names no release.
func ofLevel1(h Hello) bool { return h.Release == release.Release{} }

// tooLargeForLevel1 refuses a message over a frame. A node of level 1 cannot put one together from pieces.
func tooLargeForLevel1(size int, remote Hello) error {
	return fmt.Errorf("%w: %d bytes to send, and node %d takes only %d until it is upgraded", ErrFrameTooLarge, size, remote.Node, MaxFrame)
}

// A node of level 1 takes a refused handshake for silence, and would wait for ever. So one
// that the cluster has outgrown may still make calls, which only tell it to stop.

const outgrownPrefix = "outgrown."

// ForOutgrown is the method that answers in place of m when a node of level 1 calls a cluster that has outgrown it.
func (m Method[Req, Resp]) ForOutgrown() Method[Req, Resp] { return outgrownPrefix + m }

// callsFromLevel1 reports whether a hello is that of a node of level 1 that wants to make calls.
func callsFromLevel1(dialler Hello) bool {
	return dialler.Channel == Calls && ofLevel1(dialler)
}

// methodFor returns the name of the method that answers a caller.
func (t *Transport) methodFor(caller Hello, name string) string {
	if t.Self().Outgrows(caller) {
		return outgrownPrefix + name
	}
	return name
}
