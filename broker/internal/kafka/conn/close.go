package conn

import (
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// quietFor is how long a connection must be silent before it is closed. A client that sends as soon as it has
	// an answer has done so by then. And kafka-python drops an answer that it reads together with the close.
	quietFor = 10 * time.Millisecond
	// quietWithin is how long a connection that is to close is served in the hope of such a silence.
	quietWithin = time.Second
	// crossingFor is how long the node goes on reading after it has closed. If it left bytes
	// unread the connection would be reset, and the client might lose its last answers.
	crossingFor = 100 * time.Millisecond
)

// closing is how another goroutine has a session's reader close the connection between two requests.
type closing struct {
	mu sync.Mutex
	// by is zero until the connection is to close, and is then when it stops taking requests.
	by time.Time
	// idle is true while the reader waits for a request to begin, and only then may it be woken.
	idle bool
}

// close has the session answer all that it has read, and then end. It returns at once. It takes the lock of closing.
func (s *session) close() {
	s.closing.mu.Lock()
	defer s.closing.mu.Unlock()
	if !s.closing.by.IsZero() {
		return
	}
	s.closing.by = time.Now().Add(quietWithin)
	if s.closing.idle {
		_ = s.socket.SetReadDeadline(time.Now()) // On a closed connection the read fails too.
	}
}

// toClose reports whether close has been called. It takes the lock of closing.
func (s *session) toClose() bool {
	s.closing.mu.Lock()
	defer s.closing.mu.Unlock()
	return !s.closing.by.IsZero()
}

// beginIdle starts the wait for a request, unless the connection is to close. It takes the lock of closing.
func (s *session) beginIdle() bool {
	s.closing.mu.Lock()
	defer s.closing.mu.Unlock()
	s.closing.idle = s.closing.by.IsZero()
	if s.closing.idle {
		s.expect(PrefixSize, s.srv.cfg.Limits.Idle)
	}
	return s.closing.idle
}

// endIdle reports whether the connection is to close. It takes the lock of closing.
func (s *session) endIdle() bool {
	s.closing.mu.Lock()
	defer s.closing.mu.Unlock()
	s.closing.idle = false
	return !s.closing.by.IsZero()
}

// awaitLastPrefix is awaitPrefix for a connection that is to close, and closes the node's half of it when it is time.
func (s *session) awaitLastPrefix() ([]byte, error) {
	if !s.closed {
		s.pending.Wait()
		prefix, err := s.peekWithin(s.closingPause())
		quiet := errors.Is(err, os.ErrDeadlineExceeded)
		inTime := time.Now().Before(s.closing.by) // It no longer changes.
		if !quiet && (inTime || err != nil) {
			return prefix, err
		}
		if err := s.closeHalf(); err != nil {
			return nil, err
		}
	}
	return s.peekWithin(crossingFor)
}

// closingPause is the silence after which the connection is closed. The safest moment is just after an answer, which is when a
// producer that sends at intervals is furthest from its next request. So one that must not cross the close is given time for one more.
func (s *session) closingPause() time.Duration {
	heard := time.Unix(0, s.lastHeard.Load())
	began := s.closing.by.Add(-quietWithin)
	sendsSoon := heard.Before(began) && began.Sub(heard) < quietWithin
	if sendsSoon && s.client.Unrefusable() {
		return max(time.Until(s.closing.by), quietFor)
	}
	return quietFor
}

func (s *session) peekWithin(patience time.Duration) ([]byte, error) {
	s.expect(PrefixSize, patience)
	return s.in.Peek(PrefixSize)
}

func (s *session) closeHalf() error {
	s.closed = true
	half, ok := s.socket.(interface{ CloseWrite() error })
	if !ok {
		return s.socket.Close()
	}
	return half.CloseWrite()
}
