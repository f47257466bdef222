package broker

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/certtest"
)

// pairFiles writes a certificate and its key, and returns their paths.
func pairFiles(t *testing.T, prefix string, c certtest.Certificate) (cert, key string) {
	certtest.Write(t, prefix+".pem", c.Cert)
	certtest.Write(t, prefix+".key", c.Key)
	return prefix + ".pem", prefix + ".key"
}

func TestANodeTakesUpNewCertificatesAndSaysWhatItRefuses(t *testing.T) {
	t.Parallel()
	ctx, dir, authority := t.Context(), t.TempDir(), certtest.Authority(t, "ca")
	own, public := filepath.Join(dir, "own"), filepath.Join(dir, "public")
	cfg := quietConfig(t.TempDir())
	cfg.Security.CertFile, cfg.Security.KeyFile = pairFiles(t, own, authority.Issue(t, certtest.Valid(-100*time.Hour, time.Hour)))
	cfg.Listeners = []Listener{{Name: "Public", Listen: "127.0.0.1:0"}, {Name: "shared", Listen: "127.0.0.1:0"}}
	cfg.Listeners[0].CertFile, cfg.Listeners[0].KeyFile = pairFiles(t, public, authority.Issue(t))
	node := startNode(ctx, t, cfg)

	trust := &tls.Config{RootCAs: certtest.Pool(authority), ClientSessionCache: tls.NewLRUClientSessionCache(8)}
	admin, err := client.New(client.Config{Brokers: []string{node.Addr()}, TLS: trust})
	succeed(t, err)
	defer admin.Close()
	awaitProblems := func(want string) {
		t.Helper()
		await.Eventually(t, "the problems "+want, func() bool {
			status, err := admin.Status(ctx)
			var codes []string
			for _, p := range status.Problems {
				codes = append(codes, string(p.Code))
			}
			return err == nil && status.Healthy && fmt.Sprint(codes) == want
		})
	}
	shows := func(transport *http.Transport, address string, c certtest.Certificate) bool {
		resp, err := (&http.Client{Transport: transport}).Head("https://" + address + "/healthz")
		succeed(t, err)
		defer resp.Body.Close()
		return resp.TLS.PeerCertificates[0].Equal(c.TLS.Leaf)
	}
	fresh, kept := &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}, &http.Transport{TLSClientConfig: trust}
	defer kept.CloseIdleConnections()
	awaitProblems("[certificate_expiring]")

	first, second := authority.Issue(t), authority.Issue(t)
	pairFiles(t, own, first)
	pairFiles(t, public, second)
	await.Eventually(t, "the new certificates, unasked", func() bool {
		return shows(fresh, node.Addr(), first) && shows(fresh, listenerAt(node, "shared"), first) && shows(fresh, listenerAt(node, "public"), second)
	})

	certtest.Write(t, cfg.Security.KeyFile, second.Key)
	if err := node.Reload(); err == nil || !strings.Contains(err.Error(), "--tls-cert: tls: private key does not match") {
		t.Errorf("a key of another certificate: %v", err)
	}
	awaitProblems("[file_refused]")
	if !shows(kept, node.Addr(), first) {
		t.Error("the old certificate has not stayed")
	}

	pairFiles(t, own, second)
	succeed(t, node.Reload())
	if !shows(fresh, node.Addr(), second) || !shows(kept, node.Addr(), first) {
		t.Error("a new connection lacks the new certificate, or the open one was closed")
	}
	awaitProblems("[]")
}
