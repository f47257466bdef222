// Package proxy stands between the peer ports of a cluster's nodes, to count
// the bytes on each link and to break links on demand.
package proxy

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/await"
)

// Any matches every node in a Link.
const Any int32 = -1

// Channel is the purpose that a dialler states for a connection.
type Channel string

// The channels between nodes.
const (
	Raft      Channel = "raft"
	Heartbeat Channel = "heartbeat"
	Replicate Channel = "replicate"
	Copy      Channel = "copy"
	Call      Channel = "call"
)

// Link selects the bytes that travel from one node to another, whichever of
// the two dialled. An empty Channel matches all.
type Link struct {
	From, To int32
	Channel  Channel
}

// Reverse is the same link in the other direction.
func (l Link) Reverse() Link { return Link{l.To, l.From, l.Channel} }

func (l Link) matches(flow Link) bool {
	return (l.From == Any || l.From == flow.From) && (l.To == Any || l.To == flow.To) &&
		(l.Channel == "" || l.Channel == flow.Channel)
}

type effect int

const (
	cut effect = iota
	stall
	slow
	delay
	throttle
	swallow // a stall of the connections that were dialled along the link
)

// A throttled link passes its bytes on in pieces of this size, so that they trickle in as on a real one.
const throttledPiece = 4 << 10

type fault struct {
	links  []Link
	effect effect
	delay  time.Duration // of a slow or a delayed link
	pace   *rate.Limiter // of a throttled link
}

// Network holds the faults and counters that all of a cluster's proxies share.
// The zero value is a healthy network.
type Network struct {
	mu      sync.Mutex
	faults  []*fault
	healed  chan struct{}    // closed when a fault ends; nil while nobody waits
	tunnels map[*tunnel]Link // from the dialler to the dialled
	bytes   map[Link]int64
}

// Cut resets the connections that carry the link, and every new one, until
// heal is called. A connection carries both directions, so both are lost.
func (n *Network) Cut(link Link) (heal func()) {
	return n.add(&fault{links: []Link{link, link.Reverse()}, effect: cut})
}

// Stall holds back the link's bytes in both directions until heal is called.
// Connections stay open, as when packets vanish.
func (n *Network) Stall(link Link) (heal func()) {
	return n.add(&fault{links: []Link{link, link.Reverse()}, effect: stall})
}

// StallOneWay is Stall for the bytes from link.From to link.To alone.
func (n *Network) StallOneWay(link Link) (heal func()) {
	return n.add(&fault{links: []Link{link}, effect: stall})
}

// Slow holds back each read of up to 128 KiB on the link, in that direction
// alone, for some time, until heal is called.
func (n *Network) Slow(link Link, each time.Duration) (heal func()) {
	return n.add(&fault{links: []Link{link}, effect: slow, delay: each})
}

// Delay makes the link long, in that direction alone, until heal is called: bytes arrive so much later, and more
// follow meanwhile. 8 MiB may be on their way, as with a TCP window of 16 MiB.
func (n *Network) Delay(link Link, oneWay time.Duration) (heal func()) {
	return n.add(&fault{links: []Link{link}, effect: delay, delay: oneWay})
}

func (n *Network) delayOf(flow Link) (oneWay time.Duration, delayed bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if f := n.find(flow, delay); f != nil {
		return f.delay, true
	}
	return 0, false
}

// Throttle lets the link carry so many bytes a second, in that direction alone
// and over all its connections together, until heal is called.
func (n *Network) Throttle(link Link, bytesPerSecond int) (heal func()) {
	return n.add(&fault{links: []Link{link}, effect: throttle, pace: rate.NewLimiter(rate.Limit(bytesPerSecond), throttledPiece)})
}

// RejectDials resets every connection that was or is dialled to the node, until
// heal is called. Those that the node dials itself go on working.
func (n *Network) RejectDials(node int32) (heal func()) {
	return n.add(&fault{links: []Link{{From: Any, To: node}}, effect: cut})
}

// SwallowDials is RejectDials for a firewall that drops packets: those connections hang.
func (n *Network) SwallowDials(node int32) (heal func()) {
	return n.add(&fault{links: []Link{{From: Any, To: node}}, effect: swallow})
}

// Bytes counts what has been passed on over the link.
func (n *Network) Bytes(link Link) (sum int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for flow, count := range n.bytes {
		if link.matches(flow) {
			sum += count
		}
	}
	return sum
}

func (n *Network) add(f *fault) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, f)
	for t, flow := range n.tunnels {
		if n.find(flow, cut) != nil {
			t.close()
		}
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.faults = slices.DeleteFunc(n.faults, func(other *fault) bool { return other == f })
		if n.healed != nil {
			close(n.healed)
			n.healed = nil
		}
	}
}

func (n *Network) find(flow Link, e effect) *fault {
	for _, f := range n.faults {
		for _, link := range f.links {
			if f.effect == e && link.matches(flow) {
				return f
			}
		}
	}
	return nil
}

// admit registers a tunnel, unless its link is cut.
func (n *Network) admit(t *tunnel, flow Link) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.find(flow, cut) != nil {
		return false
	}
	if n.tunnels == nil {
		n.tunnels, n.bytes = map[*tunnel]Link{}, map[Link]int64{}
	}
	n.tunnels[t] = flow
	return true
}

func (n *Network) forget(t *tunnel) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.tunnels, t)
}

// pass waits until some of size bytes may go on along the flow, counts them,
// and returns how many they are. It reports false if the tunnel closes first.
func (n *Network) pass(t *tunnel, flow Link, size int) (int, bool) {
	n.mu.Lock()
	for n.find(flow, stall) != nil || n.find(n.tunnels[t], swallow) != nil {
		if n.healed == nil {
			n.healed = make(chan struct{})
		}
		healed := n.healed
		n.mu.Unlock()
		select {
		case <-healed:
		case <-t.ctx.Done():
			return 0, false
		}
		n.mu.Lock()
	}
	slowed, throttled := n.find(flow, slow), n.find(flow, throttle)
	if throttled != nil {
		size = min(size, throttledPiece)
	}
	n.bytes[flow] += int64(size)
	n.mu.Unlock()
	switch {
	case throttled != nil:
		return size, throttled.pace.WaitN(t.ctx, size) == nil
	case slowed != nil:
		return size, await.Sleep(t.ctx, slowed.delay) == nil
	}
	return size, true
}
