package replication

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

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

// link is the connection, if any, that carries a protocol.Link. The follower dials.
type link struct {
	protocol.Link
	wake chan struct{}
	// writing is true while the connection is being written to.
	writing atomic.Bool
	// inUse is held while a connection carries the link; hangUp ends the latest.
	inUse  sync.Mutex
	hangUp context.CancelFunc
}

func (l *link) write(do func() error) error {
	l.writing.Store(true)
	defer l.writing.Store(false)
	return do()
}

func (m *Manager) link(id protocol.Link) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[id] == nil {
		m.links[id] = &link{Link: id, wake: make(chan struct{}, 1), hangUp: func() {}}
	}
	return m.links[id]
}

// follow keeps a connection to a node for as long as it leads anything here.
func (m *Manager) follow(ctx context.Context, leader ids.Node) {
	l, wait := m.link(protocol.Link{Peer: leader}), firstRedial
	for ctx.Err() == nil {
		changed := m.cfg.Metadata.Changed()
		if !m.set.Follows(leader) {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
			continue
		}
		if conn, err := m.cfg.Transport.Dial(ctx, leader, peer.Replicate); err == nil {
			m.carry(ctx, l, conn)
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

func (m *Manager) serveFollower(ctx context.Context, conn *peer.Conn) {
	m.carry(ctx, m.link(protocol.Link{Peer: conn.Remote().Node, Leading: true}), conn)
}

// carry runs a link over a connection until that breaks or a newer one takes over.
func (m *Manager) carry(ctx context.Context, l *link, conn *peer.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	m.mu.Lock()
	l.hangUp()
	l.hangUp = hangUp
	m.mu.Unlock()
	l.inUse.Lock()
	defer l.inUse.Unlock()

	var sending sync.WaitGroup
	sending.Go(func() {
		defer hangUp()
		m.send(ctx, l, conn)
	})
	if !l.Leading {
		sending.Go(func() { m.watchPace(ctx, l.Peer, conn) })
	}
	if err := m.receive(ctx, l, conn); errors.Is(err, protocol.ErrMalformed) {
		m.cfg.Logger.Warn("closing a replication link", "peer", l.Peer, "error", err)
	}
	hangUp()
	sending.Wait()
	m.set.Reconnect(l.Link)
}

// watchPace names the link to a leader while batches are slow to cross it, and for a little longer, so that the notice does not flap.
func (m *Manager) watchPace(ctx context.Context, leader ids.Node, conn *peer.Conn) {
	key := fmt.Sprintf("slow link from node %d", leader)
	defer m.cfg.Notices.Withdraw(key)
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
		switch {
		case midway && arrival.Latest.Sub(arrival.Began) > slowBatch && arrival.Latest.After(slowAt):
			slowAt = arrival.Latest
			m.cfg.Notices.Post(key, problem.Notice{Cause: problem.SlowLink(m.cfg.Process.Node, leader)})
		case time.Since(slowAt) > 2*slowBatch:
			m.cfg.Notices.Withdraw(key)
		}
	}
}

func (m *Manager) receive(ctx context.Context, l *link, conn *peer.Conn) error {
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
		if err == nil && len(msg.Chunk.Batches) > 0 {
			err = m.cfg.Storage.Admit(ctx)
		}
		if err != nil {
			return err
		}
		m.set.Receive(l.Link, msg)
	}
}

func (m *Manager) send(ctx context.Context, l *link, conn *peer.Conn) {
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for m.sendDue(l, conn) == nil && l.write(conn.Flush) == nil {
		select {
		case <-l.wake:
		case <-ping.C:
			_ = conn.Send() // Flush reports the error
		case <-ctx.Done():
			return
		}
	}
}

func (m *Manager) sendDue(l *link, conn *peer.Conn) error {
	buf := m.buffers.Get()
	defer m.buffers.Put(buf)
	var scratch [128]byte
	for {
		msg, ok := m.set.Next(l.Link, buf.B)
		if !ok {
			return nil
		}
		if len(msg.Chunk.Batches) > len(buf.B) {
			buf.B = msg.Chunk.Batches
		}
		if err := l.write(func() error { return conn.Send(msg.Encode(scratch[:0])) }); err != nil {
			return err
		}
	}
}
