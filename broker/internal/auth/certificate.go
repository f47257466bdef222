package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// A port only asks for a client's certificate, and the handshake proves that the client has its key. The certificate is
// judged here, at the login. So a refusal has a cause in the audit trail, and the client may still log in with a password.

// Chain is what a client has shown in its handshake, with its own certificate first. It is empty if it has shown none.
type Chain []*x509.Certificate

// ChainOf returns that of a connection whose handshake, if any, is complete.
func ChainOf(socket net.Conn) Chain {
	if encrypted, ok := socket.(*tls.Conn); ok {
		return encrypted.ConnectionState().PeerCertificates
	}
	return nil
}

type chainKey struct{}

// WithChain returns the context for an HTTP connection.
func WithChain(ctx context.Context, socket net.Conn) context.Context {
	return context.WithValue(ctx, chainKey{}, ChainOf(socket))
}

func chainIn(r *http.Request) Chain {
	chain, _ := r.Context().Value(chainKey{}).(Chain)
	return chain
}

// Certificate returns the user whose name is the certificate's common name. The chain must not be empty.
func (l *Logins) Certificate(state *metadata.State, chain Chain) (*metadata.User, error) {
	name := chain[0].Subject.CommonName
	// Without a pool the system's authorities would count.
	authorities := cmp.Or(l.ClientCAs(), x509.NewCertPool())
	_, err := peer.Verify(chain, authorities, x509.ExtKeyUsageClientAuth, time.Now())
	if err != nil {
		return nil, fmt.Errorf("the client certificate of %.100q is not trusted: %w", name, err)
	}
	user := state.User(name)
	if user == nil {
		return nil, fmt.Errorf("the client certificate's common name is %.100q, and no user has that name", name)
	}
	return user, nil
}
