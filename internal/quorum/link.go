package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

const (
	// linkQueue holds raft's whole window of appends and a burst of forwarded
	// requests. What does not fit is dropped, and sent again by raft.
	linkQueue = 4 * maxInflight
	// redialPause spares a dead member's address a stream of attempts.
	redialPause = tick / 2
	// A connection that takes no byte for sendPatience is dead. A message may take as long as it needs.
	sendPatience = 10 * time.Second
	// oversizePause spares the leader the making of one snapshot after another for a member that cannot take it.
	oversizePause = 10 * time.Second
	// remindEvery is how often a member that cannot be reached is logged.
	remindEvery = time.Minute
	// idleTicks without a message close a link, as after its member has left.
	idleTicks = 600
)

// link carries messages to one member. Answers come back on that member's own link.
type link struct {
	member ids.Member
	node   ids.Node
	queue  chan parcel
	close  context.CancelFunc
	// idle counts the ticks since the last message. It belongs to the loop.
	idle int
}

// parcel is a message on its way out.
type parcel struct {
	*pb.Message
	// source is the machine that has yet to fill the message's snapshot, or nil.
	source *machine
}

// nodeOf returns the node that a member is, or NoNode. It belongs to the loop.
func (n *Node) nodeOf(member ids.Member) ids.Node {
	if state := n.core.State(); state != nil && member != 0 {
		if node := state.NodeOf(member); node != nil {
			return node.ID
		}
	}
	if node, ok := n.greeted[member]; ok {
		return node
	}
	return ids.NoNode
}

// send queues a message on its member's link, which it opens if need be. It belongs to the loop.
func (n *Node) send(ctx context.Context, m parcel) {
	member := ids.Member(m.GetTo())
	l := n.links[member]
	if l == nil {
		node := n.nodeOf(member)
		if node == ids.NoNode {
			n.core.Sent(m.Message, false)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		l = &link{member: member, node: node, queue: make(chan parcel, linkQueue), close: cancel}
		n.links[member] = l
		n.running.Go(func() { n.runLink(ctx, l) })
	}
	l.idle = 0
	select {
	case l.queue <- m:
	default:
		n.core.Sent(m.Message, false)
	}
}

// closeIdleLinks is called at each tick. It belongs to the loop.
func (n *Node) closeIdleLinks() {
	for member, l := range n.links {
		l.idle++
		if l.idle > idleTicks {
			l.close()
			delete(n.links, member)
		}
	}
}

// runLink sends what is queued on a link, and dials again after a failure.
func (n *Node) runLink(ctx context.Context, l *link) {
	complaints := rate.Sometimes{Interval: remindEvery}
	for {
		pause := redialPause
		select {
		case <-ctx.Done():
			return
		case m := <-l.queue:
			err := n.stream(ctx, l, m)
			if err == nil {
				continue
			}
			if errors.Is(err, peer.ErrFrameTooLarge) {
				pause = oversizePause
				n.logger.Warn("the metadata is too large for a member of the quorum, which stays behind", "peer", l.node, "error", err)
			} else if ctx.Err() == nil {
				complaints.Do(func() { n.logger.Info("cannot reach a member of the quorum", "peer", l.node, "error", err) })
			}
			for range len(l.queue) {
				n.report(<-l.queue, false)
			}
		}
		await.Pause(ctx, pause)
	}
}

// report tells the core what it must know of a message's fate.
func (n *Node) report(m parcel, ok bool) {
	if !ok || m.GetType() == pb.MsgSnap {
		n.tell(func() { n.core.Sent(m.Message, ok) })
	}
}

// stream sends m and what follows on one connection. It returns nil if that ends between two messages.
func (n *Node) stream(ctx context.Context, l *link, m parcel) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, err := n.transport.Dial(ctx, l.node, peer.Raft)
	if err == nil && conn.Remote().Member != l.member {
		err = fmt.Errorf("node %d has a new copy of the metadata log", l.node)
	}
	if err != nil {
		n.report(m, false)
		return err
	}
	conn.SetWritePatience(sendPatience)
	// Nothing comes back this way. Reading finds a closed connection before a vote is lost on it.
	watching.Go(func() {
		_, _ = conn.Receive()
		hangUp()
	})
	for {
		err := write(conn, m, len(l.queue) == 0)
		n.report(m, err == nil)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case m = <-l.queue:
		}
	}
}

func write(conn *peer.Conn, m parcel, flush bool) error {
	if m.source != nil {
		if err := m.source.fill(m.GetSnapshot()); err != nil {
			return err
		}
	}
	frame, err := proto.Marshal(m.Message)
	if err != nil {
		return err
	}
	err = conn.Send(frame)
	if err != nil || !flush {
		return err
	}
	return conn.Flush()
}

// receive passes the messages of one connection to the loop. It runs on the transport's goroutine.
func (n *Node) receive(ctx context.Context, conn *peer.Conn) {
	from := conn.Remote()
	if from.Node == ids.NoNode || from.Member == 0 {
		return
	}
	if err := n.post(ctx, func() { n.greeted[from.Member] = from.Node }); err != nil {
		return
	}
	for {
		frame, err := conn.Receive()
		if err != nil {
			return
		}
		m := &pb.Message{}
		err = proto.Unmarshal(frame, m)
		if err != nil || m.GetFrom() != uint64(from.Member) {
			n.logger.Warn("dropped a connection that sent a malformed raft message", "peer", from.Node)
			return
		}
		if err := n.post(ctx, func() { n.core.Step(m) }); err != nil {
			return
		}
	}
}
