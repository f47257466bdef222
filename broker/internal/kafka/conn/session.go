package kafka

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/metadata"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// session is one connection. Its reader takes requests in and starts them, in
// order; its writer waits for each outcome and answers, in the same order.
type session struct {
	*Server
	conn    net.Conn
	host    string
	address netip.Addr
	// user is set before the first request is served, and stays nil on an open node.
	user *metadata.User
	// evict ends the session for holding what others wait for.
	evict func()
	// stop ends the session for any cause.
	stop context.CancelCauseFunc

	in      *bufio.Reader
	out     output
	queue   chan queued
	pending sync.WaitGroup // requests whose answer is not yet written
	holds   holds

	// Only the reader uses these two. serving is the claim of the request that it is starting.
	tally   tally
	serving claim
	// owned is how much of ownBytes the unanswered requests hold.
	owned atomic.Int64

	clientID        atomic.Pointer[string] // of the latest request
	lastHeard       atomic.Int64           // Unix nanoseconds
	begun, answered atomic.Int64
}

// reply is the part of a request that is left once its place in the order is fixed.
type reply interface {
	// ready reports whether finish would return at once.
	ready() bool
	// finish waits for the outcome and adds the response to out. An error closes the connection.
	finish(ctx context.Context, h header, out *output) error
}

type queued struct {
	header header
	reply  reply
	claim  claim
}

var errEvicted = errors.New("it held on to memory or a connection that other clients were waiting for")

// name is the client id, which is the client's own text.
func (s *session) name() string {
	if id := s.clientID.Load(); id != nil {
		return *id
	}
	return ""
}

// readLoop returns why the connection ends.
func (s *session) readLoop(ctx context.Context) error {
	if s.cfg.Logins != nil {
		if err := s.logIn(ctx); err != nil {
			return err
		}
	}
	for {
		prefix, err := s.awaitPrefix()
		if err != nil {
			return err
		}
		h, e, err := s.endpoints.parsePrefix(prefix)
		if err == nil && s.user != nil {
			err = s.checkUser()
		}
		if err != nil {
			return err
		}
		if err := s.take(ctx, h, e); err != nil {
			return err
		}
	}
}

func (s *session) awaitPrefix() ([]byte, error) {
	for {
		s.expect(prefixSize, s.limits.idle)
		prefix, err := s.in.Peek(prefixSize)
		// A client that waits for an answer is not idle.
		if !errors.Is(err, os.ErrDeadlineExceeded) || s.begun.Load() == s.answered.Load() {
			return prefix, err
		}
	}
}

// expect gives the client a time within which n bytes must be there.
func (s *session) expect(n int, within time.Duration) {
	if s.in.Buffered() < n {
		_ = s.conn.SetReadDeadline(time.Now().Add(within)) // on a closed connection the read fails too
	}
}

// take reads one frame and starts its request.
func (s *session) take(ctx context.Context, h header, e *endpoint) error {
	// Shared memory goes only to a client that has filled its own buffer: a size field alone claims nothing.
	s.expect(h.size, s.limits.transfer)
	frame, err := s.in.Peek(min(h.size, readBufferSize))
	if err != nil {
		return err
	}
	if h.key != kmsg.Produce {
		s.holds.hurry()
	}
	if !e.pipelined {
		s.pending.Wait()
	}
	// Responses are charged after they are built, so none that can be large is built while the node is overdrawn.
	if h.key != kmsg.Produce && h.key != kmsg.Heartbeat {
		room, err := s.responses.take(ctx, 0, nil)
		if err != nil {
			return err
		}
		room.release()
	}

	if h.size <= readBufferSize {
		_, _ = s.in.Discard(h.size) // the bytes are buffered, and stay put until the next read
	} else {
		held, err := s.requests.take(ctx, e.cost(h.size), s.evict)
		if err != nil {
			return err
		}
		defer held.release()
		frame = s.buffers.Get(h.size)[:h.size]
		defer s.buffers.Put(frame)
		s.expect(h.size, s.limits.transfer)
		if _, err := io.ReadFull(s.in, frame); err != nil {
			return err
		}
		if e.inPlace {
			held.pin()
		}
	}

	clientID, body, err := splitFrame(h, frame)
	if err != nil {
		return err
	}
	if s.name() != string(clientID) {
		s.clientID.Store(new(string(clientID)))
	}
	s.lastHeard.Store(time.Now().UnixNano())
	return s.start(ctx, request{h, body}, e)
}

// start serves a request as far as fixes its place in the order, and queues the rest.
func (s *session) start(ctx context.Context, req request, e *endpoint) (err error) {
	if s.serving, err = s.claim(ctx, req, e); err != nil {
		return err
	}
	s.begun.Add(1)
	r, err := e.serve(s, ctx, req)
	if r == nil || err != nil {
		s.release(s.serving)
		s.answered.Add(1) // none is due
		return err
	}
	s.pending.Add(1)
	s.queue <- queued{header: req.header, reply: r, claim: s.serving}
	return nil
}

// writeLoop answers until the queue is closed. After a failure it stops the session
// and goes on finishing replies, so that each lets go of what it holds.
func (s *session) writeLoop(ctx context.Context) {
	unsent := 0
	flush := func() {
		if err := s.out.flush(ctx); err != nil {
			s.stop(err)
		}
		s.answered.Add(int64(unsent))
		s.pending.Add(-unsent)
		unsent = 0
	}
	for q := range s.queue {
		// Answers that are ready together share a system call.
		if unsent > 0 && !q.reply.ready() {
			flush()
		}
		if err := q.reply.finish(ctx, q.header, &s.out); err != nil {
			s.stop(err)
		}
		s.out.account()
		s.release(q.claim)
		unsent++
		if len(s.queue) == 0 || s.out.large() {
			flush()
		}
	}
}
