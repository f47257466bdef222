package peer

import (
	"github.com/ebb/ebb/internal/release"
)

// A node of level 1 takes a refused handshake for silence, and would wait for ever. So one
// that the cluster has outgrown may still make calls, which only tell it to stop.

const outgrownPrefix = "outgrown."

// ForOutgrown is the method that answers in place of m when a node of level 1 calls a cluster that has outgrown it.
func (m Method[Req, Resp]) ForOutgrown() Method[Req, Resp] { return outgrownPrefix + m }

// callsFromLevel1 reports whether a hello is that of a node of level 1 that wants to make calls.
func callsFromLevel1(dialler Hello) bool {
	return dialler.Channel == Calls && dialler.Release == release.Release{}
}

// methodFor returns the name of the method that answers a caller.
func (t *Transport) methodFor(caller Hello, name string) string {
	if t.Self().Outgrows(caller) {
		return outgrownPrefix + name
	}
	return name
}
