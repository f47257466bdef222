package controller

import (
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestAListenerWhoseSecurityDiffersIsNamed(t *testing.T) {
	node := func(l metadata.Listener) *metadata.Node {
		return &metadata.Node{ID: 1, Listeners: map[string]metadata.Listener{"app": l}}
	}
	usual := node(metadata.Listener{Address: "a:1", User: "app"})
	for want, other := range map[string]metadata.Listener{
		"": {Address: "b:1", User: "app"},
		`listener app has TLS and user "app" on node 2, but no TLS and user "app" on node 1`: {TLS: true, User: "app"},
		`listener app has no TLS on node 2, but no TLS and user "app" on node 1`:             {},
	} {
		second := node(other)
		second.ID = 2
		got := ""
		for _, cause := range securityFaults("app", []*metadata.Node{usual, second, {ID: 3}}) {
			got += cause.What
		}
		if got != want {
			t.Errorf("the fault is %q, want %q", got, want)
		}
	}
}
