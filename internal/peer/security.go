package peer

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// complainEvery keeps strangers, and a node that knocks ten times a second, from flooding the log.
const complainEvery = 5 * time.Second

var errWithdrawn = errors.New("what the other end has shown is no longer enough")

// Security is how nodes encrypt and prove themselves to each other. A nil one does neither.
// It is safe for concurrent use, and a method says if it takes or needs the lock.
type Security struct {
	complaints *rate.Limiter

	mu  sync.Mutex
	own Credentials
	// waived and wary are those of Waive.
	waived Demands
	wary   bool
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
	s.closeUnfit()
}

// closeUnfit needs the lock.
func (s *Security) closeUnfit() {
	for socket, shown := range s.admitted {
		if !s.own.honours(shown, s.waived) {
			socket.Close()
			delete(s.admitted, socket)
		}
	}
}

// stance returns the credentials, and what is waived of their demands. It takes the lock.
func (s *Security) stance() (Credentials, Demands) {
	if s == nil {
		return Credentials{}, Demands{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.own, s.waived
}

// TLS is what a node dials another's client port with. It is nil for plain TCP.
func (s *Security) TLS() *tls.Config {
	own, _ := s.stance()
	return own.dialling()
}

// Proof names what nodes must show, in words for an operator.
func (s *Security) Proof() string {
	own, _ := s.stance()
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

// secure returns what carries frames over a socket, once the other end has proved itself. dialled is the address,
// or empty on the end that accepted, and omitted is what a dialler leaves out. Whoever closes the socket must call forget.
func (s *Security) secure(socket net.Conn, dialled string, omitted Demands) (net.Conn, error) {
	if s == nil {
		return socket, nil
	}
	own, waived := s.stance()
	h := handshake{own: own, dialled: dialled, optional: waived, stream: socket}
	if dialled != "" {
		h.optional = omitted
	}
	if err := h.run(); err != nil {
		return nil, err
	}
	return h.stream, s.admit(socket, h.shown)
}

// admit checks the evidence once more, since Replace cannot see a handshake that is under way. It takes the lock.
func (s *Security) admit(socket net.Conn, shown evidence) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.own.honours(shown, s.waived) {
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
	// A handshake that crosses a withdrawal is no fault, and the next one uses what is left.
	harmless := socketFailed || hungUp(err) || errors.Is(err, errWithdrawn)
	return !harmless && s.complaints.Allow()
}
