package broker

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
)

const (
	// firstAdmin is the user that Security.AdminPassword is for.
	firstAdmin = "admin"
	// minSecret keeps out a secret that someone who has overheard a proof could guess.
	minSecret = 16
	// adminRetry is the pause between two attempts to store the first admin.
	adminRetry = 100 * time.Millisecond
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
	// AdminPassword creates the user "admin" in a cluster that has no user yet.
	AdminPassword string
	// ResetAdmin sets that password, and makes that user an admin, in any case.
	ResetAdmin bool
	// Insecure lets an open node listen beyond loopback, or serve a cluster that has users.
	Insecure bool
}

func (s Security) secured() bool { return s.ClusterSecret != "" || s.PeerCAs != nil }

// exposed returns an address of the node that other machines can reach, if there is one.
func (c *Config) exposed() string {
	for _, address := range []string{c.Listen, c.PeerListen} {
		if at, err := net.ResolveTCPAddr("tcp", address); err != nil || !at.IP.IsLoopback() {
			return address
		}
	}
	return ""
}

func (c *Config) checkSecurity() error {
	var fault string
	switch s, exposed := c.Security, c.exposed(); {
	case s.Certificate == nil && (s.RootCAs != nil || s.PeerCAs != nil):
		fault = "--tls-ca and --peer-ca need this node's own certificate; give --tls-cert and --tls-key"
	case s.ClusterSecret != "" && len(s.ClusterSecret) < minSecret:
		fault = fmt.Sprintf("the cluster secret has fewer than %d bytes; make one with `openssl rand -hex 32`", minSecret)
	case s.AdminPassword != "" && !s.secured():
		fault = "an admin password alone would leave the peer port open to anyone; also give --cluster-secret-file or --peer-ca"
	case s.ResetAdmin && s.AdminPassword == "":
		fault = "--reset-admin needs the new password in --admin-password-file"
	case exposed != "" && !s.secured() && !s.Insecure:
		fault = fmt.Sprintf("anyone who can reach %s could read and change everything; "+
			"give --cluster-secret-file and --admin-password-file, or accept that with --insecure", exposed)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrConfig, fault)
}

func (s Security) forPeers() *peer.Security {
	return peer.NewSecurity(s.ClusterSecret, s.Certificate, s.RootCAs, s.PeerCAs)
}

// forClients is nil without TLS. Version 1.2 is all that some Kafka clients have.
func (s Security) forClients() *tls.Config {
	if s.Certificate == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*s.Certificate}}
}

// checkCertificate finds at the start what would otherwise fail every connection to this node.
func (c *Config) checkCertificate() error {
	if c.Security.Certificate == nil || c.Security.Certificate.Leaf == nil {
		return nil
	}
	leaf := c.Security.Certificate.Leaf
	if time.Now().After(leaf.NotAfter) {
		return fmt.Errorf("%w: the certificate expired at %s", ErrConfig, leaf.NotAfter.Format(time.RFC3339))
	}
	for _, address := range []string{c.Advertise, c.PeerAdvertise} {
		host, _, _ := split(address) // it was checked
		if err := leaf.VerifyHostname(host); err != nil {
			return fmt.Errorf("%w: the certificate does not name %s, which this node advertises (%w); add it to the subjectAltName, or change --advertise", ErrConfig, host, err)
		}
	}
	return nil
}

// settleAccess runs before any client is served. Whether they must log in does
// not depend on it: a secured node with no user yet lets nobody in.
func (n *incarnation) settleAccess(ctx context.Context) error {
	s, state := n.cfg.Security, n.member.Quorum.State()
	if exposed := n.cfg.exposed(); exposed != "" && !s.secured() {
		n.log.Warn("this node has no logins: anyone who can reach it can read and change everything", "listen", exposed)
	} else if exposed != "" && s.Certificate == nil {
		n.log.Warn("this node has no TLS: records, and the passwords of HTTP and SASL PLAIN, cross the network readable", "listen", exposed)
	}
	if s.secured() && state.DecoyKey == nil {
		err := n.insist(ctx, metadata.Command{SetDecoyKey: []byte(rand.Text())})
		// A refusal comes from the snapshot of a node of the first release, which has no such key.
		if _, refused := errors.AsType[*metadata.Error](err); err != nil && !refused {
			return err
		}
	}
	switch hasUsers := len(state.Users) > 0; {
	case !s.secured() && hasUsers && !s.Insecure:
		return fmt.Errorf("%w: this cluster has users; give --cluster-secret-file or --peer-ca as before, or open it to all with --insecure", ErrConfig)
	case !s.secured() || hasUsers && !s.ResetAdmin:
		return nil
	case s.AdminPassword != "":
		return n.storeAdmin(ctx)
	case len(state.Members()) == 1:
		return fmt.Errorf("%w: nobody could log in to this cluster; give its first admin a password with --admin-password-file", ErrConfig)
	}
	n.log.Warn("nobody can log in until a node starts with --admin-password-file")
	return nil
}

func (n *incarnation) storeAdmin(ctx context.Context) error {
	credentials, err := auth.Credentials(n.cfg.Security.AdminPassword)
	if err != nil {
		return err
	}
	change := &metadata.ChangeAccess{User: firstAdmin, Set: credentials, Grant: []metadata.ACL{metadata.AdminACL(firstAdmin)}, IfFirst: !n.cfg.Security.ResetAdmin}
	if err := n.insist(ctx, metadata.Command{ChangeAccess: change}); err != nil {
		return err
	}
	n.log.Info("the admin can log in", "user", firstAdmin, "reset", n.cfg.Security.ResetAdmin)
	return nil
}

// insist proposes a command until the quorum answers.
func (n *incarnation) insist(ctx context.Context, command metadata.Command) error {
	for {
		_, err := n.member.Quorum.Propose(ctx, command)
		if !errors.Is(err, quorum.ErrNoQuorum) {
			return err
		}
		select {
		case <-time.After(adminRetry):
		case <-n.member.Done():
			return n.member.Err()
		case <-ctx.Done():
			return err
		}
	}
}

// logins is nil on an open node.
func (s Security) logins() *auth.Logins {
	if !s.secured() {
		return nil
	}
	return auth.NewLogins()
}

func (n *incarnation) guard(logins *auth.Logins, api http.Handler) http.Handler {
	if logins == nil {
		return auth.Open(n.cfg.exposed() == "", []string{n.cfg.Listen, n.cfg.Advertise}, api)
	}
	return logins.Guard(n.member.Quorum, n.log, api)
}
