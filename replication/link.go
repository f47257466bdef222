package replication

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// An idle link carries an empty frame now and then, so that silence means that it is broken.
	// Silence is the time without a byte. A frame may take as long as it needs.
	pingEvery = 2 * time.Second
	silence   = 5 * pingEvery

	// slowBatch is how long one batch may be on its way before the link is named in the status.
	slowBatch = 2 * time.Second

	firstRedial = 10 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// links carries the protocol's messages between this node and the others.
type links struct {
	cfg Config
	set *protocol.Set

	// mu guards byID, and hangUp in each link.
	mu   sync.Mutex
	byID map[protocol.Link]*link
}

// link is the connection, if any, that carries a protocol.Link. The follower dials.
type link struct {
	protocol.Link
	wake await.Signal
	// writing is true while the connection is being written to.
	writing atomic.Bool
	// inUse is held while a connection carries the link.
	inUse sync.Mutex
	// hangUp ends the latest connection.
	hangUp context.CancelFunc
}

func (l *link) write(do func() error) error {
	l.writing.Store(true)
	defer l.writing.Store(false)
	return do()
}

// get takes the lock.
func (ls *links) get(id protocol.Link) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byID[id] == nil {
		ls.byID[id] = &link{Link: id, wake: await.NewSignal(), hangUp: func() {}}
	}
	return ls.byID[id]
}

// follow keeps a connection to a node for as long as it leads anything here.
func (ls *links) follow(ctx context.Context, leader ids.Node) {
	l := ls.get(protocol.Link{Peer: leader})
	wait := firstRedial
	for ctx.Err() == nil {
		changed := ls.cfg.Metadata.Changed()
		if !ls.set.Follows(leader) {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
			continue
		}
		if conn, err := ls.cfg.Transport.Dial(ctx, leader, peer.Replicate); err == nil {
			ls.carry(ctx, l, conn)
			wait = firstRedial
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, lastRedial)
		case <-changed:
			wait = firstRedial
		case <-ctx.Done():
		}
	}
}

func (ls *links) serveFollower(ctx context.Context, conn *peer.Conn) {
	ls.carry(ctx, ls.get(protocol.Link{Peer: conn.Remote().Node, Leading: true}), conn)
}

// carry runs a link over a connection until that breaks or a newer one takes over. It takes the lock for a moment.
func (ls *links) carry(ctx context.Context, l *link, conn *peer.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	ls.mu.Lock()
	l.hangUp()
	l.hangUp = hangUp
	ls.mu.Unlock()
	l.inUse.Lock()
	defer l.inUse.Unlock()

	var sending sync.WaitGroup
	sending.Go(func() {
		defer hangUp()
		ls.send(ctx, l, conn)
	})
	if !l.Leading {
		sending.Go(func() { ls.watchPace(ctx, l.Peer, conn) })
	}
	err := ls.receive(ctx, l, conn)
	if errors.Is(err, protocol.ErrMalformed) {
		ls.cfg.Logger.Warn("closing a replication link", "peer", l.Peer, "error", err)
	}
	hangUp()
	sending.Wait()
	ls.set.Reconnect(l.Link)
}

// watchPace names the link to a leader while batches are slow to cross it.
// The notice stays a little longer, so that it does not flap.
func (ls *links) watchPace(ctx context.Context, leader ids.Node, conn *peer.Conn) {
	key := fmt.Sprintf("slow link from node %d", leader)
	defer ls.cfg.Notices.Withdraw(key)
	look := time.NewTicker(slowBatch / 2)
	defer look.Stop()
	var slowAt time.Time
	for {
		select {
		case <-look.C:
		case <-ctx.Done():
			return
		}
		arrival, midway := conn.Arriving()
		slow := midway && arrival.Latest.Sub(arrival.Began) > slowBatch
		switch {
		case slow && arrival.Latest.After(slowAt):
			slowAt = arrival.Latest
			ls.cfg.Notices.Post(key, problem.Notice{Cause: problem.SlowLink(ls.cfg.Process.Node, leader)})
		case time.Since(slowAt) > 2*slowBatch:
			ls.cfg.Notices.Withdraw(key)
		}
	}
}

func (ls *links) receive(ctx context.Context, l *link, conn *peer.Conn) error {
	conn.SetReadPatience(silence)
	for {
		frame, err := conn.Receive()
		if err != nil {
			return err
		}
		if len(frame) == 0 {
			continue
		}
		msg, err := protocol.Decode(frame)
		if err != nil {
			return err
		}
		msg.Chunk.Memory = conn.Memory()
		if len(msg.Chunk.Body()) > 0 {
			if err := ls.cfg.Storage.Admit(ctx); err != nil {
				return err
			}
		}
		ls.set.Receive(l.Link, msg)
	}
}

func (ls *links) send(ctx context.Context, l *link, conn *peer.Conn) {
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		if err := ls.sendDue(l, conn); err != nil {
			return
		}
		if err := l.write(conn.Flush); err != nil {
			return
		}
		select {
		case <-l.wake:
		case <-ping.C:
			_ = conn.Send() // The next flush reports any error.
		case <-ctx.Done():
			return
		}
	}
}

func (ls *links) sendDue(l *link, conn *peer.Conn) error {
	var scratch [128]byte
	for {
		msg, ok := ls.set.Next(l.Link)
		if !ok {
			return nil
		}
		err := l.write(func() error { return conn.Send(msg.Encode(scratch[:0])) })
		msg.Chunk.Memory.Release()
		if err != nil {
			return err
		}
	}
}
