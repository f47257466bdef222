package peer

import (
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxGreeting bounds the descriptors held by those who have yet to say who they are.
	maxGreeting = 128
	// greetingGrace is how long one of them keeps its place while others wait for it.
	greetingGrace = 250 * time.Millisecond
)

// lobby holds the connections that have not said hello. The oldest makes room
// for a new one, so that silent sockets cannot shut the port. Every method takes the lock.
type lobby struct {
	mu      sync.Mutex
	waiting []visitor // oldest first
}

type visitor struct {
	conn  net.Conn
	since time.Time
}

// enter adds a connection. If the lobby is full, it waits out the grace of the oldest, and closes that.
func (l *lobby) enter(conn net.Conn) {
	for {
		entered := l.tryToEnter(conn)
		if entered {
			return
		}
		time.Sleep(greetingGrace / 50)
	}
}

func (l *lobby) tryToEnter(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == maxGreeting {
		oldest := l.waiting[0]
		if time.Since(oldest.since) < greetingGrace {
			return false
		}
		oldest.conn.Close()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, visitor{conn, time.Now()})
	return true
}

// leave takes a connection out, if it is still there.
func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(v visitor) bool { return v.conn == conn })
}
