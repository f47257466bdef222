package conn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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

// Connections is how many are being served. It takes the lock.
func (srv *Server) Connections() int {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return len(srv.sessions)
}

// Clients lists who is connected, by client id and host. It takes the lock.
func (srv *Server) Clients() []api.Client {
	counts := map[api.Client]int{}
	for _, s := range srv.connected() {
		counts[api.Client{ClientID: s.name(), Host: s.host}]++
	}
	clients := make([]api.Client, 0, len(counts))
	for c, n := range counts {
		c.Connections = n
		clients = append(clients, c)
	}
	slices.SortFunc(clients, func(a, b api.Client) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Host, b.Host))
	})
	return clients
}

// connected takes the lock.
func (srv *Server) connected() []*session {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return slices.Collect(maps.Keys(srv.sessions))
}

// accept reports whether there is room for a new connection. At the limit it makes room by evicting
// the one that has gone the longest without a request, if that is long enough. It takes the lock.
func (srv *Server) accept(s *session) bool {
	limit := min(srv.cfg.Limits.Connections, srv.descriptors())
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if len(srv.sessions) >= limit {
		quietest, silence := s, time.Duration(0)
		now := time.Now()
		for other := range srv.sessions {
			if silent := other.silence(now); silent > silence {
				quietest, silence = other, silent
			}
		}
		if silence < srv.cfg.Limits.CrowdedIdle {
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
	if limit < srv.cfg.Limits.Connections {
		cause.What = fmt.Sprintf("node %d refuses Kafka connections: its limit on open files leaves room for %d", srv.cfg.Node, limit)
		cause.Remedy = "raise the limit (LimitNOFILE under systemd, or `ulimit -Hn`) to 32768 or more, or close some clients"
	}
	srv.cfg.Notices.PostFor(crowdedNotice, problem.Notice{Cause: cause}, crowdedFor)
}

// forget takes the lock.
func (srv *Server) forget(s *session) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	delete(srv.sessions, s)
}
