package peer

import (
	"encoding/json"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

const (
	// Version is the version of the handshake. Nodes that differ in it do not talk, so to raise it would split a
	// running cluster. What may be said after the handshake follows from the cluster's level.
	Version = 1

	// maxHello bounds what is read from someone who has not yet said who they are.
	maxHello = 4 << 10
)

// Channel is the purpose of a connection. Each has connections of its own, so
// that a bulk copy never delays a heartbeat.
type Channel string

// The channels.
const (
	Raft      Channel = "raft"
	Heartbeat Channel = "heartbeat"
	Replicate Channel = "replicate"
	Copy      Channel = "copy"
	Forward   Channel = "forward"
	Calls     Channel = "call"
)

// Hello is the first frame in each direction.
type Hello struct {
	Version int     `json:"version"`
	Channel Channel `json:"channel"`
	Cluster string  `json:"cluster"`
	// Generation rises when the cluster's quorum is rebuilt from one survivor.
	// Nodes of different generations hold metadata logs that have forked.
	Generation uint64 `json:"generation"`
	// Node is NoNode for a process that has yet to join, or that only asks who is there.
	Node   ids.Node   `json:"node"`
	Member ids.Member `json:"member"`
	// Process tells apart two processes that agree in all of the above.
	Process uint64 `json:"process"`
	// Address is the sender's advertised peer address.
	Address string `json:"address"`
	// To is the node that the sender means to reach, or NoNode for whoever is there.
	To ids.Node `json:"to"`
	// Release is the ebb that the sender runs. Level is the cluster's as the sender knows it, or 0.
	Release release.Release `json:"release,omitzero"`
	Level   release.Level   `json:"level,omitempty"`
	// Demands are those that the sender makes. A node of level 1 neither sends nor reads them.
	Demands Demands `json:"demands,omitzero"`
	// Refusal, in an answer, says why the connection ends here.
	Refusal string `json:"refusal,omitempty"`
}

// RefusedError says that a node answered, and that the two will not talk.
type RefusedError struct {
	Remote Hello
	Reason string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("connection refused by the handshake: %q", e.Reason)
}

// objection says why the node that answers will not talk to the one that
// dials, or nothing. Both ends evaluate it, so neither relies on the other.
func objection(dialler, answerer Hello) string {
	switch {
	case dialler.Version != answerer.Version:
		return fmt.Sprintf("node %d speaks peer protocol %d and node %d speaks %d: upgrade the older one",
			dialler.Node, dialler.Version, answerer.Node, answerer.Version)
	case dialler.Cluster != answerer.Cluster:
		return fmt.Sprintf("the node at %s belongs to cluster %s, not to cluster %s", answerer.Address, answerer.Cluster, dialler.Cluster)
	case dialler.To != ids.NoNode && dialler.To != answerer.Node:
		return fmt.Sprintf("the node at %s is node %d, not node %d", answerer.Address, answerer.Node, dialler.To)
	case dialler.Generation != answerer.Generation:
		return fmt.Sprintf("the metadata quorum was rebuilt, and only one of nodes %d and %d has rejoined it", dialler.Node, answerer.Node)
	case dialler.Release.TooNewFor(answerer.Release), answerer.Release.TooNewFor(dialler.Release):
		return fmt.Sprintf("the releases at %s and %s are more than one level apart: upgrade one level at a time", dialler.Address, answerer.Address)
	case dialler.Outgrows(answerer):
		return outgrown(dialler, answerer)
	case answerer.Outgrows(dialler) && !callsFromLevel1(dialler):
		return outgrown(answerer, dialler)
	}
	return ""
}

// fellow reports whether another node is of this one's cluster and quorum, whoever it meant to reach.
func (h Hello) fellow(other Hello) bool {
	return other.Cluster == h.Cluster && other.Generation == h.Generation && other.Node != h.Node
}

func (c *Conn) sendHello(h Hello) error {
	frame, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if err := c.Send(frame); err != nil {
		return err
	}
	return c.Flush()
}

func (c *Conn) receiveHello() error {
	frame, err := c.receive(maxHello)
	if err != nil {
		return fmt.Errorf("no hello from an ebb peer port: %w", err)
	}
	c.remote = Hello{Node: ids.NoNode, To: ids.NoNode}
	if err := json.Unmarshal(frame, &c.remote); err != nil {
		return fmt.Errorf("malformed hello: %w", err)
	}
	if c.remote.Version < 1 || c.remote.Cluster == "" {
		return fmt.Errorf("malformed hello: version %d, cluster %q", c.remote.Version, c.remote.Cluster)
	}
	return nil
}
