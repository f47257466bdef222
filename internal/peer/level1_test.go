package peer

import (
	"context"
	"testing"

	"github.com/ebb/ebb/internal/release"
)

func TestAnOutgrownNodeOfLevel1ReachesOnlyTheMethodsForIt(t *testing.T) {
	newer, older := mixedPair(t, release.This(), release.Release{})
	const secret Method[string, string] = "secret"
	secret.Handle(newer.Transport, func(context.Context, string) (string, error) { return "served", nil })
	echo.ForOutgrown().Handle(newer.Transport, func(context.Context, string) (string, error) { return "stop", nil })
	newer.SetLevel(1)
	mustEcho(t, older, 1, "before the finish")

	newer.SetLevel(2)
	for _, connection := range []string{"the connection from before", "a new connection"} {
		if got, err := echo.Call(t.Context(), older.Transport, 1, "hello"); err != nil || got != "stop" {
			t.Errorf("on %s, a method that has a stand-in: %q, %v", connection, got, err)
		}
		if got, err := secret.Call(t.Context(), older.Transport, 1, ""); !NotServed(err) {
			t.Errorf("on %s, a method that has none: %q, %v", connection, got, err)
		}
		older = start(t, Config{Cluster: "c", Node: 2})
		older.SetAddress(1, newer.address)
	}
	mustEcho(t, newer, 1, "a node that supports the level gets the method itself")
	mustBeOutgrown(t, older, newer, older, Copy)
	mustBeOutgrown(t, newer, older, older, Calls)
}
