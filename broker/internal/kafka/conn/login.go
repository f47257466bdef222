package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth"
)

const (
	// maxLoginFrame is all that a stranger can have the node read at once. It never takes shared memory.
	maxLoginFrame = 4 << 10
	// loginFor is how long a connection may go without a login.
	loginFor = 15 * time.Second
)

var errLogin = errors.New("no login")

// logIn serves a secured node's connection until it has a user. It answers one
// request at a time, and no API but those that a login needs.
func (s *session) logIn(ctx context.Context) error {
	if err := s.conn.SetReadDeadline(time.Now().Add(loginFor)); err != nil {
		return err
	}
	var exchange *auth.Exchange
	for exchange == nil || exchange.User == nil {
		r, err := s.loginRequest()
		if err != nil {
			return err
		}
		var answer reply
		var failed error
		switch {
		case r.key == kmsg.ApiVersions:
			answer, err = s.apiVersions(ctx, r)
		case r.key == kmsg.SASLHandshake && exchange == nil:
			answer, err = plain(func(s *session, ctx context.Context, req *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
				// The user may have been made a moment ago, through another node.
				if exchange = s.cfg.Logins.Begin(s.Fresh(ctx), req.Mechanism); exchange == nil {
					failed = refuse(kerr.UnsupportedSaslMechanism, "there is no SASL mechanism %.40q", req.Mechanism)
				}
				return &kmsg.SASLHandshakeResponse{ErrorCode: s.code(failed), SupportedMechanisms: auth.Mechanisms()}
			}).serve(s, ctx, r)
		case r.key == kmsg.SASLAuthenticate && exchange != nil:
			answer, err = plain(func(s *session, ctx context.Context, req *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
				resp := kmsg.NewPtrSASLAuthenticateResponse()
				resp.SASLAuthBytes, failed = s.step(ctx, exchange, req.SASLAuthBytes)
				resp.ErrorCode, resp.ErrorMessage = s.status(failed)
				return resp
			}).serve(s, ctx, r)
		default:
			err = fmt.Errorf("%w: it sent %s before it had logged in with SASL", errLogin, r.key.Name())
		}
		if err != nil {
			return err
		}
		s.answerNow(r.header, answer)
		if failed == nil && r.key == kmsg.SASLHandshake && r.version == 0 {
			failed = s.exchangeBare(ctx, exchange)
		}
		if failed != nil {
			return fmt.Errorf("%w: %w", errLogin, failed)
		}
	}
	s.user = exchange.User
	return nil
}

func (s *session) step(ctx context.Context, exchange *auth.Exchange, message []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, loginFor)
	defer cancel()
	answer, err := exchange.Step(ctx, string(message))
	if err != nil && ctx.Err() == nil { // a busy node must not tell a client that its password is wrong
		s.warn("refused a login", "client", s.host, "user", auth.Loggable(s.cfg.Metadata.State(), exchange.Claimed), "reason", err)
		err = refuse(kerr.SaslAuthenticationFailed, "%v", err)
	}
	return []byte(answer), err
}

// answerNow returns when the answer has been written, or the connection has failed.
func (s *session) answerNow(h header, r reply) {
	s.begun.Add(1)
	s.pending.Add(1)
	s.queue <- queued{header: h, reply: r}
	s.pending.Wait()
}

// loginFrame returns a frame with its size field.
func (s *session) loginFrame() ([]byte, error) {
	prefix, err := s.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > maxLoginFrame {
		return nil, fmt.Errorf("%w: it announced %d bytes before it had logged in, and the limit is %d", errLogin, size, maxLoginFrame)
	}
	frame := make([]byte, 4+size)
	_, err = io.ReadFull(s.in, frame)
	return frame, err
}

func (s *session) loginRequest() (request, error) {
	frame, err := s.loginFrame()
	if err != nil {
		return request{}, err
	}
	if len(frame) < prefixSize {
		return request{}, fmt.Errorf("%w: a frame of %d bytes has no header", errProtocol, len(frame))
	}
	h, _, err := s.endpoints.parsePrefix(frame[:prefixSize])
	if err != nil {
		return request{}, err
	}
	clientID, body, err := splitFrame(h, frame)
	s.clientID.Store(new(string(clientID)))
	return request{h, body}, err
}

// exchangeBare is what follows version 0 of the handshake: SASL's messages with
// a size and no header. A failure can only be told by hanging up.
func (s *session) exchangeBare(ctx context.Context, exchange *auth.Exchange) error {
	for exchange.User == nil {
		frame, err := s.loginFrame()
		if err != nil {
			return err
		}
		answer, err := s.step(ctx, exchange, frame[4:])
		if err != nil {
			return err
		}
		s.answerNow(header{}, bare(answer))
	}
	return nil
}

// bare is a reply without a header.
type bare []byte

func (bare) ready() bool { return true }

func (b bare) finish(_ context.Context, _ header, out *output) error {
	out.bytes = append(binary.BigEndian.AppendUint32(out.bytes, uint32(len(b))), b...)
	return nil
}

// checkUser ends the connection of a user who has been deleted.
func (s *session) checkUser() error {
	if now := s.cfg.Metadata.State().User(s.user.Name); now == nil || now.Since != s.user.Since {
		return fmt.Errorf("%w: user %q has been deleted", errLogin, s.user.Name)
	}
	return nil
}

// saslHandshake answers a client that has no login to make: it has made one, or the node is open.
func (s *session) saslHandshake(context.Context, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func (s *session) saslAuthenticate(context.Context, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("there is no login to make")}
}
