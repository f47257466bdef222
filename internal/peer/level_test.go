package peer

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/release"
)

// mixedPair returns node 1, which supports levels 2 and 3, and node 2 of another release. Both serve the Copy channel.
func mixedPair(t *testing.T, other release.Release) (newer, older testNode) {
	newer = start(t, Config{Cluster: "c", Node: 1, Release: release.Release{Version: "new", MinLevel: 2, MaxLevel: 3}})
	older = start(t, Config{Cluster: "c", Node: 2, Release: other})
	newer.SetAddress(2, older.address)
	older.SetAddress(1, newer.address)
	newer.Handle(Copy, func(context.Context, *Conn) {})
	older.Handle(Copy, func(context.Context, *Conn) {})
	return newer, older
}

func mustBeOutgrown(t *testing.T, from, to, older testNode, channel Channel) {
	t.Helper()
	_, err := from.Dial(t.Context(), to.self.Node, channel)
	refused, ok := errors.AsType[*RefusedError](err)
	if !ok || !strings.Contains(refused.Reason, "which the ebb at "+older.address+" does not support") {
		t.Errorf("node %d dials the %s channel: %v", from.self.Node, channel, err)
	}
}

func TestAnOutgrownNodeIsRefusedInBothDirections(t *testing.T) {
	newer, older := mixedPair(t, release.Release{Version: "old", MinLevel: 1, MaxLevel: 2})
	newer.SetLevel(2)
	mustEcho(t, newer, 2, "at a level that both support")
	mustEcho(t, older, 1, "at a level that both support")

	newer.SetLevel(3)
	for _, channel := range []Channel{Calls, Copy} {
		mustBeOutgrown(t, newer, older, older, channel)
		mustBeOutgrown(t, older, newer, older, channel)
	}
	// This is how a node that starts learns why it must not.
	hello, err := older.Identify(t.Context(), newer.address)
	if err != nil || !hello.Outgrows(older.Self()) {
		t.Errorf("Identify: %+v, %v", hello, err)
	}
}
