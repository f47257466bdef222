package membership

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// scout returns a transport that claims to be no node, for the time before this
// process knows that it may be one. It answers on the port, so that nobody
// waits for it.
func (j *Joiner) scout(port *port, generation uint64) (_ *peer.Transport, stop func()) {
	transport := j.transport(ids.NoNode, generation, nil)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = transport.Serve(context.Background(), port.lease()) // A dead port shows once the node serves on it.
	}()
	return transport, func() {
		transport.Close()
		<-served
	}
}

// survey finds the other processes of this cluster, at the addresses that are known and by the --join list.
func (j *Joiner) survey(ctx context.Context, scout *peer.Transport, addresses []string) ([]peer.Hello, error) {
	id := j.who()
	timeout := askTimeout
	if j.config.RecoverQuorum {
		timeout = surveyTimeout
	}
	answers := j.askList(ctx)
	if err := j.checkList(answers); err != nil {
		return nil, err
	}
	addresses = slices.AppendSeq(addresses, maps.Values(id.Peers))
	for _, a := range answers {
		if a.Cluster == id.Cluster && !a.self {
			addresses = append(addresses, a.PeerAddress)
		}
	}
	slices.Sort(addresses)
	hellos := inParallel(ctx, timeout, slices.Compact(addresses), func(ctx context.Context, address string) peer.Hello {
		hello, _ := scout.Identify(ctx, address) // Whoever does not answer is left out below.
		return hello
	})
	hellos = slices.DeleteFunc(hellos, func(h peer.Hello) bool {
		return h.Cluster != id.Cluster || h.Process == scout.Self().Process
	})
	return hellos, j.checkLevel(scout.Self(), hellos)
}

// checkList fails if --join leads to another cluster and not to this directory's.
func (j *Joiner) checkList(answers []answer) error {
	id := j.who()
	var foreign error
	for _, a := range answers {
		// A younger cluster in the place of one of our nodes is a wiped founder's, which will stop when it hears from us.
		usurper := a.Cluster > id.Cluster && slices.Contains(slices.Collect(maps.Values(id.Peers)), a.PeerAddress)
		switch {
		case a.self || a.Cluster == "" || usurper:
		case a.Cluster == id.Cluster:
			return nil
		default:
			foreign = fmt.Errorf("%w: %s belongs to cluster %s, but --join %s is in cluster %q; "+
				"use this node's own --data-dir, or an empty one", ErrForeign, j.config.Dir, id.Cluster, a.asked, a.Cluster)
		}
	}
	return foreign
}
