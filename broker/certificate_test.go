package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/certtest"
)

func named(name string) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.Subject.CommonName = name }
}

func TestAClientLogsInByItsCertificate(t *testing.T) {
	t.Parallel()
	const secret = "sixteen bytes or more"
	ctx, nodes, clients := t.Context(), certtest.Authority(t, "nodes"), certtest.Authority(t, "clients")
	cfg := quietConfig(t.TempDir())
	cfg.Security = Security{Certificate: nodes.Issue(t).TLS, PeerCAs: certtest.Pool(nodes), AdminPassword: secret}
	cfg.Security.ClientCAFile = filepath.Join(t.TempDir(), "clients.pem")
	certtest.Write(t, cfg.Security.ClientCAFile, clients.Cert)
	node := startNode(ctx, t, cfg)
	connect := func(c certtest.Certificate, user string) *client.Client {
		// Go would keep back a certificate of another authority, and other clients would not.
		show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.TLS, nil }
		trust := &tls.Config{RootCAs: certtest.Pool(nodes), GetClientCertificate: show}
		made, err := client.New(client.Config{Brokers: []string{node.Addr()}, TLS: trust, User: user, Password: secret})
		succeed(t, err)
		t.Cleanup(made.Close)
		return made
	}
	ofShop := clients.Issue(t, named("shop"))
	admin, shop := connect(ofShop, "admin"), connect(ofShop, "")
	succeed(t, admin.CreateUser(ctx, "shop", "never used", false))
	succeed(t, admin.AddACLs(ctx, client.ACL{User: "shop", Operation: "create", Resource: client.OnTopic, Name: "orders"}))

	succeed(t, connect(ofShop, "admin").CreateTopic(ctx, "a-password-counts-first", client.TopicOptions{}))
	succeed(t, shop.CreateTopic(ctx, "orders", client.TopicOptions{}))
	if err := shop.CreateTopic(ctx, "other", client.TopicOptions{}); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a topic without an ACL: %v", err)
	}
	if identity, err := shop.WhoAmI(ctx); err != nil || identity != (api.Identity{Secured: true, User: "shop"}) {
		t.Errorf("over HTTP it is %+v: %v", identity, err)
	}

	refuses := func(why string, c certtest.Certificate) {
		t.Helper()
		stranger := connect(c, "")
		_, overKafka := stranger.Topics(ctx)
		if _, err := stranger.WhoAmI(ctx); !errors.Is(overKafka, client.ErrLogin) || !errors.Is(err, client.ErrLogin) || !strings.Contains(err.Error(), why) {
			t.Errorf("want %q, got %v and %v", why, overKafka, err)
		}
		await.Eventually(t, why+" in the audit trail", func() bool {
			entries, _ := admin.Audit(ctx)
			return slices.ContainsFunc(entries, func(e api.AuditEntry) bool { return e.Action == "log in" && strings.Contains(e.Reason, why) })
		})
	}
	forServers := func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }
	refuses("no user has that name", clients.Issue(t, named("nobody")))
	refuses("valid only from", clients.Issue(t, named("admin"), certtest.Valid(-2*time.Hour, -time.Hour)))
	refuses("incompatible key usage", clients.Issue(t, named("admin"), forServers))
	refuses(`"admin" is not trusted: x509: certificate signed by unknown authority`, nodes.Issue(t, named("admin")))

	certtest.Write(t, cfg.Security.ClientCAFile, certtest.Authority(t, "next").Cert)
	succeed(t, node.Reload())
	if _, err := shop.WhoAmI(ctx); !errors.Is(err, client.ErrLogin) {
		t.Errorf("after its authority was withdrawn: %v", err)
	}
	certtest.Write(t, cfg.Security.ClientCAFile, nodes.Cert)
	if err := node.Reload(); err == nil || !strings.Contains(err.Error(), "could act as a node") {
		t.Errorf("one authority for nodes and clients: %v", err)
	}
}

func TestOnlyAListenerNeedsACertificateForClientsToHaveTheirs(t *testing.T) {
	t.Parallel()
	cfg, authority := quietConfig(t.TempDir()), certtest.Authority(t, "ca", certtest.Valid(-100*time.Hour, time.Hour))
	cfg.Security = Security{ClusterSecret: transitionPassword, AdminPassword: transitionPassword, ClientCAFile: filepath.Join(t.TempDir(), "ca")}
	cfg.Listeners = []Listener{{Name: "public", Listen: "127.0.0.1:0", Certificate: authority.Issue(t).TLS}}
	certtest.Write(t, cfg.Security.ClientCAFile, authority.Cert)
	node := startNode(t.Context(), t, cfg)
	trust := &tls.Config{RootCAs: certtest.Pool(authority), Certificates: []tls.Certificate{*authority.Issue(t, named("admin")).TLS}}
	admin := connectAs(t, listenerAt(node, "public"), "", trust)
	await.Eventually(t, "the warning of the authority's end", func() bool {
		status, _ := admin.Status(t.Context())
		return slices.ContainsFunc(status.Problems, func(p api.Problem) bool { return strings.Contains(p.Message, "--client-ca") })
	})
}
