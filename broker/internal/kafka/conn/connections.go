package kafka

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// crowdedNotice is the key of the notice that connections are refused.
	crowdedNotice = "kafka connections"
	// crowdedFor is how long that notice outlasts the latest refusal.
	crowdedFor = 30 * time.Second
)

// LimitConnections has the server take no more connections than descriptors
// returns at the time. It must be called before Serve.
func (srv *Server) LimitConnections(descriptors func() int) { srv.descriptors = descriptors }

// Connections is how many are being served.
func (srv *Server) Connections() int {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return len(srv.sessions)
}

// admit makes room at the limit by evicting the connection that has gone the
// longest without a request, if that is well past the grace.
func (srv *Server) admit(s *session) bool {
	limit := min(srv.limits.connections, srv.descriptors())
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if len(srv.sessions) >= limit {
		quietest := s
		for other := range srv.sessions {
			if other.lastHeard.Load() < quietest.lastHeard.Load() {
				quietest = other
			}
		}
		if time.Since(time.Unix(0, quietest.lastHeard.Load())) < srv.limits.crowdedIdle {
			srv.noteRefusal(limit)
			return false
		}
		quietest.evict()
		delete(srv.sessions, quietest)
	}
	srv.sessions[s] = struct{}{}
	return true
}

func (srv *Server) noteRefusal(limit int) {
	cause := problem.Cause{
		Code:   api.Exhausted,
		What:   fmt.Sprintf("node %d refuses Kafka connections: it has %d, which is as many as it takes", srv.cfg.Node, limit),
		Remedy: "close some clients, or add nodes",
	}
	if limit < srv.limits.connections {
		cause.What = fmt.Sprintf("node %d refuses Kafka connections: its limit on open files leaves room for %d", srv.cfg.Node, limit)
		cause.Remedy = "raise the limit (LimitNOFILE under systemd, or `ulimit -Hn`) to 32768 or more, or close some clients"
	}
	srv.cfg.Notices.PostFor(crowdedNotice, problem.Notice{Cause: cause}, crowdedFor)
}

func (srv *Server) forget(s *session) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s)
}
