package forward

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// Trip decides the way of one request, from the node that a client sent it to. It is a core.
//
// A trip cannot loop. The node that gets a forwarded request serves it or turns it away, and never passes it on.
// And the request is sent again only if nothing of it was done, and only in a later epoch.
type Trip struct {
	Self      ids.Node
	Partition ids.Partition

	// from is the lowest epoch in which the request has not been sent.
	from ids.Epoch
	// over says that it was sent, and has not been turned away.
	over bool
}

// Step is what to do with a request next.
type Step int

const (
	// Stay leaves the request to this node, which serves it if it leads, and otherwise refuses it.
	Stay Step = iota
	// Send has it sent to the leader.
	Send
	// Wait has it wait for newer metadata.
	Wait
	// Over means that it may have been served, so that nothing more may be done with it.
	Over
)

// Next takes the node's metadata, and whether the node has handed the partition over. With Send it names the node.
func (t *Trip) Next(state *metadata.State, handedOver bool) (Step, ids.Node) {
	if t.over {
		return Over, ids.NoNode
	}
	_, p := state.Partition(t.Partition)
	ledElsewhere := p != nil && p.Leader != ids.NoNode && p.Leader != t.Self
	switch {
	case !handedOver || !ledElsewhere || !state.Level.Has(release.Forwarding):
		return Stay, ids.NoNode
	case p.Epoch < t.from:
		return Wait, ids.NoNode
	}
	t.from = p.Epoch + 1
	t.over = true
	return Send, p.Leader
}

// TurnedAway says that nothing of the request was done: it never left this node, or the other one does not lead.
func (t *Trip) TurnedAway() { t.over = false }
