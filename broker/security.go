package broker

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/auth/setup"
	"github.com/ebb/ebb/broker/internal/keyring"
)

// Security says who may use a node. With a ClusterSecret or PeerCAs the node is
// secured: nodes must prove themselves and clients must log in, from its first
// moment on. The zero value is an open node, which listens on loopback only.
type Security struct {
	// Certificate makes both ports speak TLS, and nothing else.
	Certificate *tls.Certificate
	// RootCAs verify the other nodes' certificates. The default is PeerCAs, or else the system's.
	RootCAs *x509.CertPool
	// PeerCAs turns on mutual TLS between nodes. Whoever holds a certificate of theirs can act as a node.
	PeerCAs *x509.CertPool
	// ClusterSecret is the same on every node, has 16 bytes or more, and is never sent.
	ClusterSecret string
	// These name files that take the place of the four fields above. The node takes up a change to any of them
	// within a second, or at Node.Reload. The secret's file may have a second line, with another secret that counts too.
	CertFile, KeyFile, RootCAFile, PeerCAFile, ClusterSecretFile string
	// ClientCAFile names the authorities whose certificates log a client in, as the user of their common name. It is watched likewise.
	ClientCAFile string
	// AdminPassword creates the user "admin" in a cluster that has no user yet.
	AdminPassword string
	// ResetAdmin sets that password, and makes that user an admin, in any case.
	ResetAdmin bool
	// Insecure lets an open node listen beyond loopback, or serve a cluster that has users.
	Insecure bool
	// Transitional lets a running cluster be secured one node at a time. It has no effect on what this node
	// has demanded before, or another node demands, unless Reopen is set.
	Transitional Transition
	Reopen       bool
}

func (s Security) secured() bool { return s.ClusterSecret != "" || s.PeerCAs != nil }

// port is one of a node's, with the certificate that it shows, if any.
type port struct {
	listen      string
	certificate *tls.Certificate
}

func (c *Config) ports() []port {
	own := c.Security.Certificate
	ports := []port{{c.Listen, own}, {c.PeerListen, own}}
	for _, l := range c.Listeners {
		ports = append(ports, port{l.Listen, l.certificate(c.Security)})
	}
	return ports
}

// exposed returns a port of the node that other machines can reach, and one without TLS if there is such. It is zero if there is none.
func (c *Config) exposed() port {
	var found port
	for _, p := range slices.Backward(c.ports()) {
		worse := found.listen == "" || found.certificate != nil || p.certificate == nil
		if !loopback(p.listen) && worse {
			found = p
		}
	}
	return found
}

func (c *Config) checkSecurity() error {
	var fault string
	s := c.Security
	exposed := c.exposed().listen
	verifiesPeers := s.RootCAs != nil || s.PeerCAs != nil
	switch {
	case verifiesPeers && s.Certificate == nil:
		fault = "--tls-ca and --peer-ca need this node's own certificate; give --tls-cert and --tls-key"
	case s.ClusterSecret != "" && len(s.ClusterSecret) < keyring.MinSecret:
		fault = fmt.Sprintf("the cluster secret has fewer than %d bytes; make one with `openssl rand -hex 32`", keyring.MinSecret)
	case s.AdminPassword != "" && !s.secured():
		fault = "an admin password alone would leave the peer port open to anyone; also give --cluster-secret-file or --peer-ca"
	case s.ClientCAFile != "" && !s.secured():
		fault = "--client-ca logs clients in, and this node has no logins; also give --cluster-secret-file or --peer-ca"
	case s.ClientCAFile != "" && !slices.ContainsFunc(c.ports(), func(p port) bool { return p.certificate != nil }):
		fault = "--client-ca needs TLS; give --tls-cert and --tls-key"
	case s.ResetAdmin && s.AdminPassword == "":
		fault = "--reset-admin needs the new password in --admin-password-file"
	case exposed != "" && !s.secured() && !s.Insecure:
		fault = fmt.Sprintf("anyone who can reach %s could read and change everything; "+
			"give --cluster-secret-file and --admin-password-file, or accept that with --insecure", exposed)
	default:
		fault = s.transitionFault()
	}
	if fault == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrConfig, fault)
}

// logins is nil on an open node.
func (c *Config) logins() *auth.Logins {
	if !c.Security.secured() {
		return nil
	}
	logins := auth.NewLogins()
	logins.ClientCAs = func() *x509.CertPool { return c.keys.Keys().Clients.Pool }
	return logins
}

func (c *Config) forSetup(trail *audit.Trail, logger *slog.Logger) setup.Config {
	exposed := c.exposed()
	return setup.Config{
		Secured:       c.Security.secured(),
		Encrypted:     exposed.certificate != nil,
		Exposed:       exposed.listen,
		Insecure:      c.Security.Insecure,
		AdminPassword: c.Security.AdminPassword,
		ResetAdmin:    c.Security.ResetAdmin,
		Trail:         trail,
		Logger:        logger,
	}
}
