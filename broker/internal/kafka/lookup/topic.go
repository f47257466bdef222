package kafka

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// topicRef is how a request names a topic: newer versions give only the id.
type topicRef struct {
	name string
	id   ids.Topic
	byID bool
}

func named(name string) topicRef { return topicRef{name: name} }

func (r topicRef) in(state *metadata.State) (*metadata.Topic, error) {
	if r.byID {
		if t := state.TopicByID(r.id); t != nil {
			return t, nil
		}
		return nil, refuse(kerr.UnknownTopicID, "there is no topic with id %s", r.id)
	}
	if t := state.Topic(r.name); t != nil {
		return t, nil
	}
	return nil, refuse(kerr.UnknownTopicOrPartition, "there is no topic %.300q", r.name)
}

func (r topicRef) partitionIn(state *metadata.State, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, err := r.in(state)
	if err != nil {
		return nil, nil, err
	}
	if index < 0 || int(index) >= len(t.Partitions) {
		return nil, nil, refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", t.Name, index)
	}
	return t, t.Partitions[index], nil
}

// lookup finds the partitions of one request. A client may know more than
// this node does, so before it first calls something unknown or forbidden it catches up.
type lookup struct {
	s        *session
	op       kmsg.ACLOperation
	state    *metadata.State
	caughtUp bool
	arrived  time.Time
	// allowed is the latest topic that passed, since its partitions come together.
	allowed *metadata.Topic
}

func (s *session) lookup(op kmsg.ACLOperation) lookup {
	return lookup{s: s, op: op, state: s.cfg.Metadata.State(), arrived: time.Now()}
}

func (l *lookup) partition(ctx context.Context, ref topicRef, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, p, err := l.find(ref, index)
	if err != nil && !l.caughtUp {
		l.state, l.caughtUp = l.s.Fresh(ctx), true
		return l.find(ref, index)
	}
	return t, p, err
}

func (l *lookup) find(ref topicRef, index int32) (*metadata.Topic, *metadata.Partition, error) {
	t, p, err := ref.partitionIn(l.state, index)
	if l.s.cfg.Logins != nil && (err != nil || t != l.allowed) {
		var denied error
		if l.allowed, denied = l.s.topicFor(l.op, l.state, ref); denied != nil {
			return nil, nil, denied
		}
	}
	return t, p, err
}

// broker is a node as Kafka clients see it.
type broker struct {
	id   int32
	host string
	port int32
	rack *string
}

func brokerOf(n *metadata.Node) broker {
	host, port, _ := net.SplitHostPort(n.Address) // a node checks its address before it registers
	number, _ := strconv.ParseInt(port, 10, 32)
	b := broker{id: int32(n.ID), host: host, port: int32(number)}
	if n.Rack != "" {
		b.rack = &n.Rack
	}
	return b
}

// hints tells clients where partitions have gone, which saves them a Metadata
// request and their back-off.
type hints struct {
	self    ids.Node
	state   *metadata.State
	brokers []broker
}

// leader returns whom to name with an error code, or -1 twice.
func (h *hints) leader(code int16, id ids.Partition) (node, epoch int32) {
	if code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return -1, -1
	}
	t, p := h.state.Partition(id)
	if p == nil || p.Leader == ids.NoNode {
		return -1, -1
	}
	// Clients follow a hint at once, so one that points back here would have them spin.
	if p.Leader == h.self && code == kerr.NotLeaderForPartition.Code {
		return -1, -1
	}
	if !slices.ContainsFunc(h.brokers, func(b broker) bool { return b.id == int32(p.Leader) }) {
		h.brokers = append(h.brokers, brokerOf(h.state.Node(p.Leader)))
	}
	return int32(p.Leader), shiftOf(t).shown(p.Epoch)
}

func (srv *Server) hints() hints { return hints{self: srv.cfg.Node, state: srv.cfg.Metadata.State()} }

// within bounds a request by the time that it names.
func within(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	if millis <= 0 {
		return context.WithTimeout(ctx, defaultTimeout)
	}
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}
