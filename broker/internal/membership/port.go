package membership

import (
	"errors"
	"net"
	"sync"
)

// port lends the peer listener to one transport after another, since a node's
// identity, and so its transport, changes while it joins. The port stays open
// in between: one that refuses would get the node fenced.
type port struct {
	listener net.Listener
	accepted chan accepted // It is closed when the listener is.
	closing  chan struct{}
	close    func()
}

type accepted struct {
	conn net.Conn
	err  error
}

func newPort(listener net.Listener) *port {
	p := &port{listener: listener, accepted: make(chan accepted), closing: make(chan struct{})}
	var accepting sync.WaitGroup
	accepting.Go(p.accept)
	p.close = sync.OnceFunc(func() {
		close(p.closing)
		listener.Close()
		accepting.Wait()
	})
	return p
}

func (p *port) accept() {
	defer close(p.accepted)
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case p.accepted <- accepted{conn, err}:
		case <-p.closing:
			if err == nil {
				conn.Close()
			}
			return
		}
	}
}

// lease is a listener whose Close leaves the port open.
type lease struct {
	port *port
	over chan struct{}
	end  sync.Once
}

func (p *port) lease() net.Listener { return &lease{port: p, over: make(chan struct{})} }

func (l *lease) Accept() (net.Conn, error) {
	select {
	case next, ok := <-l.port.accepted:
		if ok {
			return next.conn, next.err
		}
	case <-l.over:
	}
	return nil, net.ErrClosed
}

func (l *lease) Close() error {
	l.end.Do(func() { close(l.over) })
	return nil
}

func (l *lease) Addr() net.Addr { return l.port.listener.Addr() }
