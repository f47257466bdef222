package peer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// Credentials are what a node shows to other nodes, and what it believes of them.
type Credentials struct {
	// Secrets has up to MaxSecrets. Unless it is empty, two nodes talk only if they have one in common.
	Secrets []string
	// Certificate turns on TLS.
	Certificate *tls.Certificate
	// Roots vouch for a node that is dialled. The default is Members, or else the system's.
	Roots *x509.CertPool
	// Members, unless nil, must vouch for both ends of a peer connection.
	Members *x509.CertPool
}

// evidence is what the other end of a connection has shown.
type evidence struct {
	at time.Time
	// answerer means that the other end was dialled.
	answerer  bool
	encrypted bool
	secret    string
	// chain is empty if it has shown no certificate. Otherwise authorities have vouched for it.
	chain       []*x509.Certificate
	authorities *x509.CertPool
}

// authorities vouch for the other end of a peer connection. Under mutual TLS, only a member may answer.
func (c Credentials) authorities() *x509.CertPool { return cmp.Or(c.Members, c.Roots) }

// honours reports whether a connection would have been admitted with these credentials.
// It goes by the time of the handshake, so that a certificate which has expired since closes nothing.
func (c Credentials) honours(shown evidence, waived Demands) bool {
	unmet := c.Offers().Without(waived).Without(Demands{Proof: c.provedBy(shown), TLS: shown.encrypted})
	secretIsGone := shown.secret != "" && !slices.Contains(c.Secrets, shown.secret)
	if unmet.Any() || secretIsGone {
		return false
	}
	if len(shown.chain) == 0 || shown.authorities == c.authorities() {
		return true
	}
	usage := x509.ExtKeyUsageClientAuth
	if shown.answerer {
		usage = x509.ExtKeyUsageServerAuth
	}
	_, err := Verify(shown.chain, c.authorities(), usage, shown.at)
	return err == nil
}

// provedBy reports whether the other end has shown all that it could. Without TLS that is the secret alone.
func (c Credentials) provedBy(shown evidence) bool {
	if len(c.Secrets) > 0 && shown.secret == "" {
		return false
	}
	if c.Members != nil && shown.encrypted {
		return len(shown.chain) > 0
	}
	return shown.secret != ""
}

// Verify returns the ways from a certificate to one of the authorities, as a TLS handshake finds them.
// chain has the certificate first, and then its intermediates.
func Verify(chain []*x509.Certificate, authorities *x509.CertPool, usage x509.ExtKeyUsage, at time.Time) ([][]*x509.Certificate, error) {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: at}
	ways, err := chain[0].Verify(options)
	// The error's own text has the present time in it, so its repeats would not be seen as such.
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		from, to := invalid.Cert.NotBefore.UTC(), invalid.Cert.NotAfter.UTC()
		return nil, fmt.Errorf("%.100q is valid only from %s to %s", invalid.Cert.Subject, from.Format(time.RFC3339), to.Format(time.RFC3339))
	}
	return ways, err
}

// dialling is nil without a certificate.
func (c Credentials) dialling() *tls.Config {
	if c.Certificate == nil {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: cmp.Or(c.Roots, c.Members)}
	if c.Members != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.Certificate, nil }
	}
	return config
}

// encrypt resumes no session, since that would outlive a withdrawn authority.
func (c Credentials) encrypt(socket net.Conn, dialled string, proofIsOptional bool) *tls.Conn {
	if dialled != "" {
		config := c.dialling()
		config.RootCAs = c.authorities()
		config.ServerName, _, _ = net.SplitHostPort(dialled) // An address that has just been dialled is well formed.
		return tls.Client(socket, config)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*c.Certificate}, SessionTicketsDisabled: true}
	if c.Members != nil {
		config.ClientCAs = c.Members
		config.ClientAuth = tls.RequireAndVerifyClientCert
		if proofIsOptional {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
	}
	return tls.Server(socket, config)
}
