package peer

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// complainEvery keeps strangers, and a node that knocks ten times a second, from flooding the log.
const complainEvery = 5 * time.Second

var errWithdrawn = errors.New("the secret or the authority was withdrawn during the handshake")

// Security is how nodes encrypt and prove themselves to each other. A nil one does neither.
// It is safe for concurrent use, and no method needs the lock.
type Security struct {
	complaints *rate.Limiter

	mu  sync.Mutex
	own Credentials
	// admitted has what the other end of each open socket has shown. The node's credentials honour all of it.
	admitted map[net.Conn]evidence
}

// NewSecurity returns one that begins with these credentials.
func NewSecurity(own Credentials) *Security {
	return &Security{own: own, admitted: map[net.Conn]evidence{}, complaints: rate.NewLimiter(rate.Every(complainEvery), 1)}
}

// Replace has new connections use other credentials. It closes those that rest on a secret or an authority
// which is gone, and no others. It takes the lock.
func (s *Security) Replace(own Credentials) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = own
	for socket, shown := range s.admitted {
		if !own.honours(shown) {
			socket.Close()
			delete(s.admitted, socket)
		}
	}
}

// credentials takes the lock.
func (s *Security) credentials() Credentials {
	if s == nil {
		return Credentials{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.own
}

// TLS is what a node dials another's client port with. It is nil for plain TCP.
func (s *Security) TLS() *tls.Config { return s.credentials().dialling() }

// Proof names what nodes must show, in words for an operator.
func (s *Security) Proof() string {
	own := s.credentials()
	mutual := own.Members != nil
	secret := len(own.Secrets) > 0
	switch {
	case secret && mutual:
		return "a cluster secret and mutual TLS"
	case secret:
		return "a cluster secret"
	case mutual:
		return "mutual TLS"
	}
	return "no proof"
}

// secure returns what carries frames over a socket, once the other end has proved itself. dialled is
// the address, or empty on the end that accepted. Whoever closes the socket must call forget.
func (s *Security) secure(socket net.Conn, dialled string) (net.Conn, error) {
	if s == nil {
		return socket, nil
	}
	own := s.credentials()
	stream := socket
	shown := evidence{at: time.Now(), answerer: dialled != "", authorities: own.authorities()}
	var session []byte
	var err error
	if own.Certificate != nil {
		encrypted := own.encrypt(stream, dialled)
		if err := encrypted.Handshake(); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		// A proof that covers the session's keys cannot be relayed into another session.
		state := encrypted.ConnectionState()
		session, err = state.ExportKeyingMaterial("EXPERIMENTAL ebb peer", nil, sha256.Size)
		if err != nil {
			return nil, err
		}
		shown.chain = state.PeerCertificates
		stream = encrypted
	}
	switch {
	case len(own.Secrets) == 0:
	case dialled != "":
		shown.secret, err = proveFirst(stream, own.Secrets, session)
	default:
		shown.secret, err = proveSecond(stream, own.Secrets, session)
	}
	if err != nil {
		return nil, err
	}
	return stream, s.admit(socket, shown)
}

// admit checks the evidence once more, since Replace cannot see a handshake that is under way. It takes the lock.
func (s *Security) admit(socket net.Conn, shown evidence) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.own.honours(shown) {
		return errWithdrawn
	}
	s.admitted[socket] = shown
	return nil
}

// forget takes the lock.
func (s *Security) forget(socket net.Conn) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.admitted, socket)
}

// worthTelling reports whether a failure of secure should be logged now. A
// node that stops, and a probe of the port, merely hang up.
func (s *Security) worthTelling(err error) bool {
	failed, broken := errors.AsType[*net.OpError](err)
	// TLS reports an alert from the other end as an OpError too, and that is worth telling.
	socketFailed := broken && failed.Op != "remote error"
	hungUp := socketFailed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return !hungUp && s.complaints.Allow()
}
