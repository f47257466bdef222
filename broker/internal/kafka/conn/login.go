package conn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
)

// loginFor is how long a connection may go without a login.
const loginFor = 15 * time.Second

var errLogin = errors.New("no login")

// loginFailure marks an error as the reason why a connection has no login. It returns nil for nil.
func loginFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errLogin, err)
}

// login serves a secured node's connection until it has a user. It answers one request
// at a time, and no API but those that a login needs. The metrics count none of them.
type login struct {
	session *session
	cfg     *Config
	// exchange is nil until the handshake.
	exchange *auth.Exchange
}

// identify returns who the connection's client is. On a secured node it has the client log in.
func (s *session) identify(ctx context.Context) (access.Caller, error) {
	cfg := &s.srv.cfg
	if cfg.Logins == nil {
		return access.Anyone(s.host), nil
	}
	switch user, err := s.certifiedUser(ctx); {
	case err != nil:
		return access.Caller{}, err
	case user != nil:
		return access.LoggedIn(s.host, user, cfg.Metadata), nil
	}
	if anonymous, err := s.staysAnonymous(ctx); anonymous || err != nil {
		return access.Anyone(s.host), err
	}
	if s.entrance.User != "" {
		return s.assumeUser(ctx)
	}
	if err := s.socket.SetReadDeadline(time.Now().Add(loginFor)); err != nil {
		return access.Caller{}, err
	}
	l := login{session: s, cfg: cfg}
	for l.exchange == nil || l.exchange.User == nil {
		if err := l.serveNext(ctx); err != nil {
			return access.Caller{}, err
		}
	}
	return access.LoggedIn(s.host, l.exchange.User, cfg.Metadata), nil
}

// assumeUser takes the client for the user of its listener.
func (s *session) assumeUser(ctx context.Context) (access.Caller, error) {
	user := s.srv.cfg.Metadata.Fresh(ctx).User(s.entrance.User)
	if user == nil {
		return access.Caller{}, fmt.Errorf("%w: listener %s takes its clients for user %q, who does not exist; run `ebb user create`",
			errLogin, s.entrance.Listener, s.entrance.User)
	}
	return access.LoggedIn(s.host, user, s.srv.cfg.Metadata), nil
}

func (l *login) serveNext(ctx context.Context) error {
	r, err := l.readRequest()
	switch {
	case err != nil:
		return err
	case r.Key == kmsg.ApiVersions:
		return l.apiVersions(r)
	case r.Key == kmsg.SASLHandshake && l.exchange == nil:
		return l.handshake(ctx, r)
	case r.Key == kmsg.SASLAuthenticate && l.exchange != nil:
		return l.authenticate(ctx, r)
	case l.session.uncertified != nil:
		return loginFailure(l.session.uncertified)
	}
	return fmt.Errorf("%w: it sent %s before it had logged in with SASL", errLogin, r.Key.Name())
}

func (l *login) apiVersions(r Request) error {
	resp, err := l.session.versions(r)
	if err != nil {
		return err
	}
	l.answer(r.Header, resp)
	return nil
}

func (l *login) handshake(ctx context.Context, r Request) error {
	req, err := Decode[*kmsg.SASLHandshakeRequest](r)
	if err != nil {
		return err
	}
	// The user may have been made a moment ago, through another node.
	state := l.cfg.Metadata.Fresh(ctx)
	from, _ := netip.ParseAddr(l.session.host) // A pipe has the zero address.
	l.exchange = l.cfg.Logins.Begin(state, from, req.Mechanism)
	var failed error
	if l.exchange == nil {
		failed = codes.Refuse(kerr.UnsupportedSaslMechanism, "there is no SASL mechanism %.40q", req.Mechanism)
	}
	resp := &kmsg.SASLHandshakeResponse{Version: r.Version, ErrorCode: l.cfg.Codes.Code(failed), SupportedMechanisms: auth.Mechanisms()}
	l.answer(r.Header, resp)
	if failed == nil && r.Version == 0 {
		failed = l.exchangeBare(ctx)
	}
	return loginFailure(failed)
}

func (l *login) authenticate(ctx context.Context, r Request) error {
	req, err := Decode[*kmsg.SASLAuthenticateRequest](r)
	if err != nil {
		return err
	}
	answer, failed := l.step(ctx, req.SASLAuthBytes)
	resp := &kmsg.SASLAuthenticateResponse{Version: r.Version, SASLAuthBytes: answer}
	resp.ErrorCode, resp.ErrorMessage = l.cfg.Codes.Status(failed)
	l.answer(r.Header, resp)
	return loginFailure(failed)
}

// exchangeBare is what follows version 0 of the handshake: SASL's messages with
// a size and no header. A failure can only be told by hanging up.
func (l *login) exchangeBare(ctx context.Context) error {
	for l.exchange.User == nil {
		frame, err := l.readFrame()
		if err != nil {
			return err
		}
		answer, err := l.step(ctx, frame[4:])
		if err != nil {
			return err
		}
		l.send(queued{reply: bare(answer)})
	}
	return nil
}

func (l *login) step(ctx context.Context, message []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, loginFor)
	defer cancel()
	answer, err := l.exchange.Step(ctx, string(message))
	// A busy node must not tell a client that its password is wrong.
	refused := err != nil && ctx.Err() == nil
	if refused {
		l.session.claimed = auth.Loggable(l.cfg.Metadata.State(), l.exchange.Claimed)
		err = codes.Refuse(kerr.SaslAuthenticationFailed, "%v", err)
	}
	return []byte(answer), err
}

// readFrame returns a frame with its size field.
func (l *login) readFrame() ([]byte, error) {
	prefix, err := l.session.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > MaxLoginFrame {
		return nil, fmt.Errorf("%w: it announced %d bytes before it had logged in, and the limit is %d", errLogin, size, MaxLoginFrame)
	}
	frame := make([]byte, 4+size)
	_, err = io.ReadFull(l.session.in, frame)
	return frame, err
}

func (l *login) readRequest() (Request, error) {
	frame, err := l.readFrame()
	if err != nil {
		return Request{}, err
	}
	if len(frame) < PrefixSize {
		return Request{}, fmt.Errorf("%w: a frame of %d bytes has no header", ErrProtocol, len(frame))
	}
	h, _, err := l.cfg.APIs.ParsePrefix(frame[:PrefixSize])
	if err != nil {
		return Request{}, err
	}
	clientID, body, err := SplitFrame(h, frame)
	l.session.clientID.Store(new(string(clientID)))
	return Request{Header: h, Body: body}, err
}

func (l *login) answer(h Header, resp kmsg.Response) {
	l.send(queued{header: h, reply: answered{resp: resp, api: l.cfg.APIs.Find(h.Key)}})
}

// send returns when the answer has been written, or the connection has failed.
func (l *login) send(q queued) {
	l.session.begun.Add(1)
	l.session.enqueue(q)
	l.session.pending.Wait()
}

// bare is a reply without a header.
type bare []byte

func (bare) Ready() bool { return true }

func (b bare) Finish(_ context.Context, _ Header, out *Output) error {
	out.Bytes = binary.BigEndian.AppendUint32(out.Bytes, uint32(len(b)))
	out.Bytes = append(out.Bytes, b...)
	return nil
}

func (bare) FirstCode() int16 { return 0 }
