package peer

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// BeginsTLS is the first byte of a TLS handshake. No frame, proof or HTTP request begins with it.
const BeginsTLS = 0x16

// Demands are what a node asks of all who connect to it, nodes and clients alike.
type Demands struct {
	// Proof is the secret or the certificate of a node, and the login of a client.
	Proof bool `json:"proof,omitempty"`
	TLS   bool `json:"tls,omitempty"`
}

// Without returns the demands that are not among the others.
func (d Demands) Without(others Demands) Demands {
	return Demands{Proof: d.Proof && !others.Proof, TLS: d.TLS && !others.TLS}
}

// Any reports whether there is a demand.
func (d Demands) Any() bool { return d.Proof || d.TLS }

// Offers are the demands that the credentials can meet, and that a node with them makes unless it waives them.
func (c Credentials) Offers() Demands {
	return Demands{Proof: len(c.Secrets) > 0 || c.Members != nil, TLS: c.Certificate != nil}
}

// Waive has the node also talk to those who do not meet these demands. It must be called before the node dials.
// If wary, the node gives up what any node that it dials does not waive, until Settle. It takes the lock.
func (s *Security) Waive(waived Demands, wary bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waived = waived
	s.wary = wary
}

// Settle keeps what is waived as it is from now on. It takes the lock.
func (s *Security) Settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wary = false
}

// Waived returns the demands that the node can meet, and does not make. It takes the lock.
func (s *Security) Waived() Demands {
	_, waived := s.stance()
	return waived
}

// Demands returns those that the node makes. It takes the lock.
func (s *Security) Demands() Demands {
	own, waived := s.stance()
	return own.Offers().Without(waived)
}

// heed keeps a node that is started in transition by mistake from opening a cluster that is closed. It takes the lock.
func (s *Security) heed(theirs Demands) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wary && s.waived.Without(theirs) != s.waived {
		s.waived = s.waived.Without(theirs)
		s.closeUnfit()
	}
}

// omissions lists what a dialler may leave out, from nothing to all that is waived.
func (s *Security) omissions() []Demands {
	waived := s.Waived()
	var all []Demands
	for _, omitted := range []Demands{{}, {Proof: true}, {TLS: true}, {Proof: true, TLS: true}} {
		if !omitted.Without(waived).Any() {
			all = append(all, omitted)
		}
	}
	return all
}

// hungUp reports whether the other end closed without a word, as a node does at a TLS handshake or a proof that it
// does not expect. A wrong secret or certificate is answered, so it never makes a dialler settle for less.
func hungUp(err error) bool {
	closed := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return closed || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// beginsWith reads the next byte, and returns a connection that has it yet to be read.
func beginsWith(conn net.Conn, wanted byte) (net.Conn, bool, error) {
	first := make([]byte, 1)
	_, err := io.ReadFull(conn, first)
	return &Peeked{Conn: conn, First: first}, first[0] == wanted, err
}

// Peeked gives back what was read from a connection to tell its protocol.
type Peeked struct {
	net.Conn
	First []byte
}

func (c *Peeked) Read(b []byte) (int, error) {
	if len(c.First) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.First)
	c.First = c.First[n:]
	return n, nil
}
