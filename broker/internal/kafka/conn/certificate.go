package conn

import (
	"context"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/internal/metadata"
)

// certifiedUser returns the user that the client's certificate stands for. It returns nil if the
// certificate stands for none, and if the client goes on to log in with SASL, which then counts.
func (s *session) certifiedUser(ctx context.Context) (*metadata.User, error) {
	chain := auth.ChainOf(s.socket)
	if len(chain) == 0 || s.entrance.User != "" {
		return nil, nil
	}
	var user *metadata.User
	user, s.uncertified = s.srv.cfg.Logins.Certificate(s.srv.cfg.Metadata.Fresh(ctx), chain)
	if user == nil {
		return nil, nil
	}
	logsIn, err := s.logsIn(ctx)
	if logsIn || err != nil {
		return nil, err
	}
	return user, nil
}
