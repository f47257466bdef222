package protocol

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Link is one direction of replication between this node and another.
type Link struct {
	Peer ids.Node
	// Leading is true for the partitions that this node leads and the peer follows.
	Leading bool
}

// Next returns the next message for a link, taking the partitions in turn. The caller releases its chunk's Memory.
// One caller at a time may ask for a link. It takes the work's lock, and then a replica's.
func (s *Set) Next(link Link) (m Message, ok bool) {
	for !ok {
		r := s.work.pop(link)
		switch {
		case r == nil:
			return Message{}, false
		case link.Leading:
			m, ok = r.toFollower(link.Peer)
		default:
			m, ok = r.toLeader(link.Peer)
		}
	}
	return m, true
}

// Receive takes a message that came over a link. It takes the replica's lock, and for a Follow the applying lock too.
func (s *Set) Receive(link Link, m Message) {
	if m.Kind == Follow && link.Leading {
		s.noteFollow(link.Peer, m)
		s.applying.Lock()
		defer s.applying.Unlock()
		s.follow(link.Peer, m)
		return
	}
	r := s.Replica(m.Partition)
	switch {
	case r == nil:
	case !link.Leading:
		r.fromLeader(link.Peer, m)
	case m.Kind == Ack:
		r.ack(link.Peer, m)
	}
}

// parked is a Follow from a node that is ahead in the metadata.
type parked struct {
	from ids.Node
	Message
}

// maxParked bounds the Follows that wait. A peer sends one for each partition.
const maxParked = 2 * metadata.MaxPartitions

// follow passes a Follow to its replica, or parks it until this node has the metadata that its sender has.
// It needs the applying lock.
func (s *Set) follow(from ids.Node, m Message) {
	senderIsAhead := m.Index > s.State().Index
	if senderIsAhead {
		if len(s.parked) < maxParked {
			s.parked = append(s.parked, parked{from, m})
		}
		return
	}
	if r := s.Replica(m.Partition); r != nil {
		r.subscribe(from, m)
	}
}

// Reconnect says that a link's connection is gone, with whatever was in flight. It takes the applying lock, and then each
// replica's.
func (s *Set) Reconnect(link Link) {
	defer s.Stir()
	if link.Leading {
		s.applying.Lock()
		s.parked = slices.DeleteFunc(s.parked, func(p parked) bool { return p.from == link.Peer })
		s.applying.Unlock()
	}
	for _, r := range s.All() {
		r.reconnect(link)
	}
}

// reconnect ends the stream or the subscription that a link has carried. It takes the lock.
func (r *Replica) reconnect(link Link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !link.Leading {
		if r.part.Leader == link.Peer {
			r.resubscribe()
		}
		return
	}
	if f := r.tenure.follower(link.Peer); f != nil {
		f.streaming = false
		f.answer = nil
	}
}

// Follows reports whether a node leads any partition that this one has. It takes each replica's lock.
func (s *Set) Follows(leader ids.Node) bool {
	return slices.ContainsFunc(s.All(), func(r *Replica) bool { return r.Status().Partition.Leader == leader })
}
