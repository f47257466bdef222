package listener

import (
	"crypto/tls"
	"io"
	"net"
	"time"

	"github.com/ebb/ebb/internal/peer"
)

const (
	// firstByteFor is how long a connection may say nothing. Some clients connect well ahead of need.
	firstByteFor = 10 * time.Minute
	// handshakeFor bounds a TLS handshake that has begun.
	handshakeFor = 10 * time.Second
)

// greet returns the first byte that a client has to say, and what carries the
// rest. Without TLS that is the bare socket, which alone can write several buffers in one call.
func (d Door) greet(socket net.Conn, takesPlaintext func(Door) bool) (net.Conn, []byte, error) {
	first, err := firstByte(socket)
	if err != nil || d.TLS == nil {
		return socket, first, err
	}
	if first[0] != peer.BeginsTLS && takesPlaintext(d) {
		return socket, first, nil
	}
	if err := socket.SetDeadline(time.Now().Add(handshakeFor)); err != nil {
		return nil, nil, err
	}
	conn := tls.Server(&peeked{Peeked: peer.Peeked{Conn: socket, First: first}}, d.TLS)
	if err := conn.Handshake(); err != nil {
		if beginsHTTP(first) {
			_, _ = io.WriteString(socket, tlsOnly) // This is a courtesy, and may fail.
		}
		return nil, nil, err
	}
	first, err = firstByte(conn)
	return conn, first, err
}

const tlsOnly = "HTTP/1.0 403 Forbidden\r\nContent-Type: application/json\r\n\r\n" +
	`{"error":"this port speaks TLS only: use https://, or --tls or --tls-ca with ebb","problems":[]}` + "\n"

func firstByte(conn net.Conn) ([]byte, error) {
	first := make([]byte, 1)
	if err := conn.SetReadDeadline(time.Now().Add(firstByteFor)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, err
	}
	return first, conn.SetDeadline(time.Time{})
}

func beginsHTTP(first []byte) bool { return first[0] >= 'A' && first[0] <= 'Z' }

// peeked gives back the byte that was read from a connection.
type peeked struct {
	peer.Peeked
	// listener names the one that an HTTP client has come through.
	listener string
	// plaintext means that it has come without the TLS of that listener.
	plaintext bool
}
