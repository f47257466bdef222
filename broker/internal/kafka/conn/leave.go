package conn

import (
	"slices"
	"time"
)

// Leave says that the node is about to stop. Clients that can safely be refused are no longer forwarded.
func (srv *Server) Leave() {
	srv.stop.Leave()
	srv.leaving.Store(true)
}

// Awaited reports whether any client is yet to be sent on. It takes the lock.
func (srv *Server) Awaited() bool {
	now := time.Now()
	return slices.ContainsFunc(srv.connected(), func(s *session) bool { return s.client.Expected(now) })
}

// Unlist says that the node has left the metadata.
func (srv *Server) Unlist() { srv.stop.Unlist() }

// Refreshing reports whether any client is yet to be made to read the metadata, or to act on that. It takes the lock.
func (srv *Server) Refreshing() bool {
	now := time.Now()
	stale := slices.ContainsFunc(srv.connected(), func(s *session) bool { return s.client.Stale(now) })
	return stale || srv.stop.Refreshing(now)
}

// Unrefusable reports whether a producer is connected that must find the new leaders by itself. It takes the lock.
func (srv *Server) Unrefusable() bool {
	return slices.ContainsFunc(srv.connected(), func(s *session) bool { return s.client.Unrefusable() })
}

// CloseSilent has the connections closed that have been silent for so long, if their clients will notice. It takes the lock.
func (srv *Server) CloseSilent(d time.Duration) {
	for _, s := range srv.connected() {
		silent := !s.owesAnswer() && s.silence(time.Now()) > d
		if silent && s.client.NoticesClose() {
			s.close()
		}
	}
}

// CloseAll has each connection closed between two requests, and those that are yet to come. It returns at once. It takes the lock.
func (srv *Server) CloseAll() {
	srv.closing.Store(true)
	for _, s := range srv.connected() {
		s.close()
	}
}
