package conn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

var (
	// ErrUnacknowledged closes the connection: nothing else tells such a producer to look for the leader.
	ErrUnacknowledged = errors.New("a write with acks=0 failed")

	errEvicted = errors.New("it held on to memory or a connection that other clients were waiting for")
)

// session is one connection, with two goroutines. Its reader takes requests in and starts
// them, in order; its writer waits for each outcome and answers, in the same order.
type session struct {
	srv      *Server
	socket   net.Conn
	host     string
	entrance Entrance
	client   *moveon.Client
	// stop ends the session for any cause, and evict ends it for holding what others wait for.
	stop  context.CancelCauseFunc
	evict func()

	// Only the reader uses these.
	in *bufio.Reader
	// caller is set before the first request is served.
	caller access.Caller
	// claimed is the user whose login has failed, or has ceased to hold.
	claimed string
	// uncertified says why the certificate that the client has shown stands for no user.
	uncertified error
	workers     workers
	tally       shape.Tally
	// frame and claim are the memory of the request that is being started.
	frame sharedFrame
	claim claim
	toll  *toll
	// closed says that the node has closed its half of the connection.
	closed bool

	// Only the writer uses out.
	out Output

	closing closing
	pauses  pauses

	queue   chan queued
	pending sync.WaitGroup // requests whose answer is not yet written
	// owned is how much of ownBytes the unanswered requests hold.
	owned atomic.Int64

	clientID        atomic.Pointer[string] // of the latest request
	lastHeard       atomic.Int64           // Unix nanoseconds
	begun, answered atomic.Int64
}

// queued is a request on its way from the reader to the writer.
type queued struct {
	header Header
	reply  Reply
	claim  claim
	toll   *toll
	bill   bill
}

func newSession(srv *Server, socket net.Conn, stop context.CancelCauseFunc) *session {
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String()) // empty for a pipe
	s := &session{srv: srv, socket: socket, host: host, stop: stop, evict: func() { stop(errEvicted) }}
	s.client = moveon.New(time.Now(), &srv.stop)
	s.out.session = s
	s.lastHeard.Store(time.Now().UnixNano())
	return s
}

// name is the client id, which is the client's own text.
func (s *session) name() string {
	if id := s.clientID.Load(); id != nil {
		return *id
	}
	return ""
}

// run returns when the session has been stopped, and all that it began has ended.
func (s *session) run(ctx context.Context, first []byte) {
	s.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(first), s.socket), readBufferSize)
	s.queue = make(chan queued, maxPipelined)

	var writer sync.WaitGroup
	writer.Go(func() { s.writeLoop(ctx) })
	err := s.readLoop(ctx)
	if errors.Is(err, ErrProtocol) || errors.Is(err, ErrUnacknowledged) {
		s.pending.Wait() // the earlier requests were sound
	}
	s.workers.linger()
	s.stop(err)
	close(s.queue)
	writer.Wait()
	s.workers.wait()
}

// readLoop returns why the connection ends.
func (s *session) readLoop(ctx context.Context) (err error) {
	s.caller, err = s.identify(ctx)
	if err != nil {
		return err
	}
	s.caller.Listener = s.entrance.Listener
	s.caller.Client = s.client
	s.caller.Trail = s.srv.cfg.Trail
	s.caller.AwaitEarlier = s.pending.Wait
	for {
		prefix, err := s.awaitPrefix()
		if err != nil {
			return err
		}
		h, api, err := s.srv.cfg.APIs.ParsePrefix(prefix)
		if err != nil {
			return err
		}
		if err := s.start(ctx, h, api); err != nil {
			return err
		}
	}
}

func (s *session) awaitPrefix() ([]byte, error) {
	for s.beginIdle() {
		prefix, err := s.in.Peek(PrefixSize)
		closing := s.endIdle()
		// A client that waits for an answer is not idle.
		goesOn := errors.Is(err, os.ErrDeadlineExceeded) && (s.owesAnswer() || closing)
		if !goesOn {
			return prefix, err
		}
	}
	return s.awaitLastPrefix()
}

func (s *session) owesAnswer() bool { return s.begun.Load() != s.answered.Load() }

// expect gives the client a time within which n bytes must be there.
func (s *session) expect(n int, within time.Duration) {
	if s.in.Buffered() < n {
		_ = s.socket.SetReadDeadline(time.Now().Add(within)) // on a closed connection the read fails too
	}
}

// enqueue hands a request to the writer. It waits while too many are unanswered.
func (s *session) enqueue(q queued) {
	s.pending.Add(1)
	s.queue <- q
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
		if unsent > 0 && !q.reply.Ready() {
			flush()
		}
		if err := s.finish(ctx, q); err != nil {
			s.stop(err)
		}
		s.out.chargeGrowth()
		s.release(q.claim)
		unsent++
		if len(s.queue) == 0 || s.out.large() {
			flush()
		}
	}
}
