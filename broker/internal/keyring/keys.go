package keyring

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"

	"github.com/ebb/ebb/internal/peer"
)

// Own is the name under which Keys has the node's own certificate. No listener has it.
const Own = ""

// Keys is all that a node has in use at one moment. It never changes once a Keyring has handed it out.
type Keys struct {
	// Pairs has the node's certificate, and those of the listeners that have their own, by name.
	Pairs map[string]Pair
	// Roots are those of --tls-ca, Members those of --peer-ca, and Clients those of --client-ca.
	Roots, Members, Clients Authorities
	Secrets                 []string
}

// Pair is a certificate with its key.
type Pair struct {
	TLS *tls.Certificate
	// Chain has the certificate first, and then its intermediates.
	Chain []*x509.Certificate
}

// Authorities vouch for certificates. The zero value means that none were given.
type Authorities struct {
	Pool *x509.CertPool
	// List is empty for a pool that did not come from a file.
	List []*x509.Certificate
}

func (k *Keys) clone() *Keys {
	next := *k
	next.Pairs = map[string]Pair{}
	maps.Copy(next.Pairs, k.Pairs)
	return &next
}

func (k *Keys) forPeers() peer.Credentials {
	return peer.Credentials{Secrets: k.Secrets, Certificate: k.Pairs[Own].TLS, Roots: k.Roots.Pool, Members: k.Members.Pool}
}

// ForClients is the TLS of a listener. Version 1.2 is all that some Kafka clients have.
// No session is resumed, since that would outlive the certificate and the authorities that it began with.
func (k *Keys) ForClients(listener string) *tls.Config {
	certificate := cmp.Or(k.Pairs[listener].TLS, k.Pairs[Own].TLS)
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*certificate}, SessionTicketsDisabled: true}
	if k.Clients.Pool != nil {
		config.ClientAuth = tls.RequestClientCert // The login judges it.
		config.ClientCAs = k.Clients.Pool
	}
	return config
}
