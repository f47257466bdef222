package forward

import (
	"bytes"
	"context"
	"sync"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// link is the one connection on which this node forwards to another, for all its clients.
type link struct {
	// dialled is closed when the dial is over. Then wire is set, unless it has failed.
	dialled chan struct{}
	wire    *wire

	mu   sync.Mutex
	last uint64
	// awaited has a channel for each request that is unanswered. It is nil unless the link is up.
	awaited map[uint64]chan message
}

// call sends a request, at most once. The wait for a connection ends with seeking, and the wait for the answer with ctx.
func (f *Forwarder) call(ctx, seeking context.Context, node ids.Node, kind Kind, request []byte) ([]byte, error) {
	l := f.linkTo(node)
	if l == nil {
		return nil, errTurnedAway
	}
	select {
	case <-l.dialled:
	case <-seeking.Done():
		return nil, errTurnedAway
	}
	number, answers := l.expect()
	if answers == nil {
		return nil, errTurnedAway
	}
	defer l.take(number)
	f.sent.WithLabelValues(kind.String()).Inc()
	l.wire.send(message{number: number, tag: uint8(kind), body: request})

	var answer message
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	switch answer.tag {
	case served:
		return answer.body, nil
	case turnedAway:
		return nil, errTurnedAway
	}
	return nil, ErrUnknownOutcome
}

// linkTo begins a link if there is none. It returns nil after Close. It takes the lock.
func (f *Forwarder) linkTo(node ids.Node) *link {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open.Err() != nil {
		return nil
	}
	if f.links[node] == nil {
		l := &link{dialled: make(chan struct{})}
		f.links[node] = l
		f.running.Go(func() { f.run(l, node) })
	}
	return f.links[node]
}

// run dials, and then delivers answers until the connection ends.
func (f *Forwarder) run(l *link, node ids.Node) {
	ctx, hangUp := context.WithCancel(f.open)
	defer hangUp()
	known := f.cfg.Metadata.State().Node(node)
	f.running.Go(func() {
		defer hangUp()
		f.awaitLoss(ctx, known)
	})
	c, err := f.cfg.Transport.Dial(ctx, node, peer.Forward)
	if err != nil {
		f.forget(node)
		close(l.dialled)
		return
	}
	defer c.Close()
	l.wire = newWire(c)
	l.awaited = map[uint64]chan message{}
	close(l.dialled)
	for {
		answer, err := l.wire.receive()
		if err != nil {
			f.forget(node)
			l.end()
			return
		}
		if answers := l.take(answer.number); answers != nil {
			answer.body = bytes.Clone(answer.body)
			answers <- answer
		}
	}
}

// awaitLoss returns when a node has failed or started again, or ctx ends. A node that has lost its power closes no connection.
// One that stops cleanly is fenced while it still answers, and closes its own.
func (f *Forwarder) awaitLoss(ctx context.Context, known *metadata.Node) {
	for {
		changed := f.cfg.Metadata.Changed()
		n := f.cfg.Metadata.State().Node(known.ID)
		failed := !n.Up && !n.Stopping
		if failed || n.Incarnation != known.Incarnation {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// forget has the next request for a node dial it again. It takes the lock.
func (f *Forwarder) forget(node ids.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.links, node)
}

// expect numbers a request. The channel is nil if the link is down. It takes the link's lock.
func (l *link) expect() (uint64, chan message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaited == nil {
		return 0, nil
	}
	l.last++
	l.awaited[l.last] = make(chan message, 1)
	return l.last, l.awaited[l.last]
}

// take ends the wait for an answer, and returns its channel if it was still on. It takes the link's lock.
func (l *link) take(number uint64) chan message {
	l.mu.Lock()
	defer l.mu.Unlock()
	answers := l.awaited[number]
	delete(l.awaited, number)
	return answers
}

// end leaves every request that is unanswered in doubt. It takes the link's lock.
func (l *link) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, answers := range l.awaited {
		close(answers)
	}
	l.awaited = nil
}
