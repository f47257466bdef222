package peer

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// next is a release that comes after this one.
var next = release.Release{Version: "next", MinLevel: 2, MaxLevel: 3}

// mixedPair returns nodes 1 and 2, of two releases. Both serve the Copy channel.
func mixedPair(t *testing.T, first, other release.Release) (newer, older testNode) {
	newer = start(t, Config{Cluster: "c", Node: 1, Release: first})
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
	newer, older := mixedPair(t, next, release.Release{Version: "old", MinLevel: 1, MaxLevel: 2})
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

func TestReleasesTwoLevelsApartDoNotTalk(t *testing.T) {
	newer, older := mixedPair(t, next, release.Release{Version: "first", MinLevel: 1, MaxLevel: 1})
	for from, to := range map[*Transport]ids.Node{newer.Transport: 2, older.Transport: 1} {
		if _, err := from.Dial(t.Context(), to, Copy); err == nil || !strings.Contains(err.Error(), "one level at a time") {
			t.Errorf("dialling node %d: %v", to, err)
		}
	}
}
