package deploy

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/e2e/e2etest"
)

// A site stands in for the machines of a deployment. Each host is a directory, and each of its ports a free one on loopback.
type site struct {
	t *testing.T
	// layout is never started. It reserves the ports, and has made a certificate.
	layout           *testbed.Cluster
	ports            map[string]string
	secret, password string
	nodes            int
}

func newSite(t *testing.T) *site {
	layout := must(testbed.New(testbed.Options{Secured: true}))(t)
	t.Cleanup(func() { e2etest.Must(t, layout.Close()) })
	return &site{t: t, layout: layout, ports: map[string]string{}, secret: rand.Text(), password: rand.Text()}
}

// address returns what stands in for a port of a host.
func (s *site) address(host, port string) string {
	key := host + ":" + port
	if s.ports[key] == "" {
		s.ports[key] = must(s.layout.NewNode())(s.t).Address()
	}
	return s.ports[key]
}

// path returns what stands in for a path on a host.
func (s *site) path(host, path string) string { return filepath.Join(s.layout.Dir, host, path) }

var (
	hostAndPort  = regexp.MustCompile(`([\w.-]+):(\d+)`)
	absolutePath = regexp.MustCompile(`(^|=)(/.*)`)
)

// localize replaces the addresses and paths in a text, as one host means them.
func (s *site) localize(host, text string) string {
	text = hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
		name, port, _ := strings.Cut(address, ":")
		if name == "0.0.0.0" || name == "127.0.0.1" {
			name = host
		}
		return s.address(name, port)
	})
	return absolutePath.ReplaceAllString(text, "${1}"+s.path(host, "/")+"${2}")
}

func (s *site) localizeAll(host string, texts []string) (local []string) {
	for _, text := range texts {
		local = append(local, s.localize(host, text))
	}
	return local
}

func (s *site) write(host, path, content string) {
	path = s.path(host, path)
	e2etest.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	e2etest.Must(s.t, os.WriteFile(path, []byte(content), 0o600))
}

func (s *site) pem(name string) string {
	return string(must(os.ReadFile(filepath.Join(s.layout.Dir, name)))(s.t))
}

// provide puts the five files that docs/install.md asks for into a directory of a host.
func (s *site) provide(host, dir string) {
	s.write(host, dir+"/cluster.secret", s.secret)
	s.write(host, dir+"/admin.password", s.password)
	s.write(host, dir+"/cert.pem", s.pem("cert.pem"))
	s.write(host, dir+"/key.pem", s.pem("key.pem"))
	s.write(host, dir+"/ca.pem", s.pem("cert.pem"))
}

func (s *site) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.pem("cert.pem")))
	return &tls.Config{RootCAs: roots}
}

// start runs ebb on a host, with these variables and no others. The ports that stand in are not 1000 apart, so
// the caller says which peer port the node would choose.
func (s *site) start(host, peerPort string, args, env []string) {
	cmd := exec.Command(e2etest.Binary(), s.localizeAll(host, args)...)
	cmd.Env = append(s.localizeAll(host, env), "EBB_PEER_LISTEN="+s.address(host, peerPort))
	cmd.Dir, cmd.Stderr = s.t.TempDir(), s.t.Output()
	e2etest.Must(s.t, cmd.Start())
	s.nodes++
	s.t.Cleanup(func() {
		e2etest.Must(s.t, cmd.Process.Kill())
		_ = cmd.Wait() // It reports the kill.
	})
}

// checkServes wants all nodes in one healthy cluster, which takes the admin's record and keeps a stranger out.
func (s *site) checkServes(address string, encryption *tls.Config) {
	t, ctx := s.t, e2etest.Context(s.t)
	admin := must(client.New(client.Config{Brokers: []string{address}, TLS: encryption, User: "admin", Password: s.password}))(t)
	defer admin.Close()
	must(admin.WaitHealthy(ctx, s.nodes, nil))(t)
	producer := must(admin.NewProducer(ctx, "greetings", client.ProducerOptions{}))(t)
	defer producer.Close()
	must(producer.Produce(ctx, client.Record{Value: []byte("hello")}))(t)

	stranger := must(client.New(client.Config{Brokers: []string{address}, TLS: encryption}))(t)
	defer stranger.Close()
	if _, err := stranger.Status(ctx); err == nil {
		t.Error("the status is shown without a login")
	}
}

// checkKeepsData wants a node to have written to the directory that outlives it.
func (s *site) checkKeepsData(host, dir string) {
	if entries, _ := os.ReadDir(s.path(host, dir)); len(entries) == 0 {
		s.t.Errorf("%s keeps nothing in %s", host, dir)
	}
}
