package peer

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/time/rate"
)

const (
	// proofMark opens the exchange of proofs. As a frame size it is far over a
	// hello's limit, so a node without a secret hangs up at once.
	proofMark = "ebb1"
	nonceSize = 32
	// complainEvery keeps strangers, and a node that knocks ten times a second, from flooding the log.
	complainEvery = 5 * time.Second
)

// ErrUnproven means that the other end is not of this cluster, or is set up differently.
var ErrUnproven = errors.New("the two nodes do not have the same cluster secret")

// Security is how nodes encrypt and prove themselves to each other. A nil one does neither.
type Security struct {
	secret         []byte
	client, server *tls.Config
	complaints     *rate.Limiter
}

// NewSecurity encrypts if there is a certificate, and then trusts roots, or
// else members, or else the system. Both ends must know the secret, unless it is
// empty, and hold a certificate from one of the members, unless that is nil.
func NewSecurity(secret string, certificate *tls.Certificate, roots, members *x509.CertPool) *Security {
	s := &Security{secret: []byte(secret), complaints: rate.NewLimiter(rate.Every(complainEvery), 1)}
	if certificate == nil {
		return s
	}
	s.client = &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots}
	s.server = &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*certificate}, SessionTicketsDisabled: true}
	if members != nil {
		s.client.RootCAs = cmp.Or(roots, members)
		s.client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
		s.server.ClientCAs = members
		s.server.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return s
}

// TLS is what a node dials another's client port with. It is nil for plain TCP.
func (s *Security) TLS() *tls.Config {
	if s == nil {
		return nil
	}
	return s.client
}

// Proof names what nodes must show, in words for an operator.
func (s *Security) Proof() string {
	mutual := s.TLS() != nil && s.server.ClientCAs != nil
	secret := s != nil && len(s.secret) > 0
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

// secure returns what carries frames over a socket, once the other end has
// proved itself. dialled is the address, or empty on the end that accepted.
func (s *Security) secure(socket net.Conn, dialled string) (net.Conn, error) {
	if s == nil {
		return socket, nil
	}
	var session []byte
	if s.server != nil {
		encrypted := s.encrypt(socket, dialled)
		if err := encrypted.Handshake(); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		// A proof that covers the session's keys cannot be relayed into another session.
		state := encrypted.ConnectionState()
		var err error
		session, err = state.ExportKeyingMaterial("EXPERIMENTAL ebb peer", nil, sha256.Size)
		if err != nil {
			return nil, err
		}
		socket = encrypted
	}
	switch {
	case len(s.secret) == 0:
		return socket, nil
	case dialled != "":
		return socket, s.proveFirst(socket, session)
	}
	return socket, s.proveSecond(socket, session)
}

func (s *Security) encrypt(socket net.Conn, dialled string) *tls.Conn {
	if dialled == "" {
		return tls.Server(socket, s.server)
	}
	config := s.client.Clone()
	config.RootCAs = cmp.Or(s.server.ClientCAs, config.RootCAs) // Under mutual TLS, only a member may answer.
	config.ServerName, _, _ = net.SplitHostPort(dialled)        // An address that has just been dialled is well formed.
	return tls.Client(socket, config)
}

// proveFirst is the dialler's part. The answerer proves itself last, so a
// stranger who connects gets nothing to try guesses against.
func (s *Security) proveFirst(socket net.Conn, session []byte) error {
	ours := nonce()
	theirs, err := exchange(socket, append([]byte(proofMark), ours...), nonceSize)
	if err != nil {
		return err
	}
	proof, err := exchange(socket, s.sign("dialler", session, ours, theirs), sha256.Size)
	if err == nil && !hmac.Equal(proof, s.sign("answerer", session, ours, theirs)) {
		return ErrUnproven
	}
	return err
}

// proveSecond is the answerer's part.
func (s *Security) proveSecond(socket net.Conn, session []byte) error {
	opening := make([]byte, len(proofMark)+nonceSize)
	if _, err := io.ReadFull(socket, opening); err != nil {
		return err
	}
	if string(opening[:len(proofMark)]) != proofMark {
		return ErrUnproven
	}
	theirs, ours := opening[len(proofMark):], nonce()
	proof, err := exchange(socket, ours, sha256.Size)
	if err != nil {
		return err
	}
	if !hmac.Equal(proof, s.sign("dialler", session, theirs, ours)) {
		_, _ = socket.Write(make([]byte, sha256.Size)) // A wrong proof lets the dialler name the cause, if it is still there.
		return ErrUnproven
	}
	_, err = socket.Write(s.sign("answerer", session, theirs, ours))
	return err
}

func (s *Security) sign(role string, session, diallerNonce, answererNonce []byte) []byte {
	mac := hmac.New(sha256.New, s.secret)
	for _, part := range [][]byte{[]byte(role), session, diallerNonce, answererNonce} {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func nonce() []byte {
	b := make([]byte, nonceSize)
	rand.Read(b)
	return b
}

func exchange(socket net.Conn, send []byte, expect int) ([]byte, error) {
	if _, err := socket.Write(send); err != nil {
		return nil, err
	}
	reply := make([]byte, expect)
	_, err := io.ReadFull(socket, reply)
	return reply, err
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
