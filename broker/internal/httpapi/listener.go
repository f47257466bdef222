package httpapi

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

type listenerKey struct{}

// Through returns the context for a connection that has come through a listener.
func Through(ctx context.Context, listener string) context.Context {
	return context.WithValue(ctx, listenerKey{}, listener)
}

// ListenerOf names the listener that a request has come through.
func ListenerOf(r *http.Request) string {
	listener, _ := r.Context().Value(listenerKey{}).(string)
	return listener
}

// readdress gives each node the address at which the request's client can reach it. The Go client turns to those.
func readdress(status api.Status, r *http.Request) {
	listener := ListenerOf(r)
	if listener == metadata.MainListener {
		return
	}
	addresses := map[int32]string{}
	for _, l := range status.Listeners {
		if l.Name == listener {
			addresses[l.Node] = l.Address
		}
	}
	for i, n := range status.Nodes {
		status.Nodes[i].Address = addresses[n.ID]
	}
}
