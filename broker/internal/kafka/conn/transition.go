package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// logsIn finds out whether a client logs in where it need not. It answers ApiVersions, which both kinds
// of client begin with, and leaves the next request unread. Until then the connection may be idle like any other.
func (s *session) logsIn(ctx context.Context) (bool, error) {
	l := login{session: s, cfg: &s.srv.cfg}
	for {
		prefix, err := s.awaitPrefix()
		if err != nil {
			return false, err
		}
		h, _, err := s.srv.cfg.APIs.ParsePrefix(prefix)
		if err != nil || h.Key != kmsg.ApiVersions {
			return h.Key == kmsg.SASLHandshake, err
		}
		if err := l.serveNext(ctx); err != nil {
			return false, err
		}
	}
}

// staysAnonymous reports whether a client is served without a user, as a node that waives logins allows.
func (s *session) staysAnonymous(ctx context.Context) (bool, error) {
	switch {
	case !s.entrance.Visit.Lenient():
		return false, nil
	case s.entrance.User != "":
		// The listener's user can be created only once the transition has begun.
		return s.srv.cfg.Metadata.Fresh(ctx).User(s.entrance.User) == nil, nil
	}
	logsIn, err := s.logsIn(ctx)
	return !logsIn, err
}
