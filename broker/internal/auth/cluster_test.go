package auth_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const (
	clusterSecret = "the-cluster-hush-hush"
	adminPassword = "admin-hush-hush"
	annPassword   = "ann-hush-hush, ü:x"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func certificate(t *testing.T) (*tls.Certificate, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, pool
}

// configure makes a node whose log, at its most talkative, must hold no secret.
func configure(t *testing.T, security broker.Security, join ...string) (_ broker.Config, logged func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	logged = func() string {
		text, err := os.ReadFile(file.Name())
		check(t, err)
		return string(text)
	}
	t.Cleanup(func() {
		if file.Close(); strings.Contains(logged(), "hush") {
			t.Errorf("the log holds a secret:\n%s", logged())
		}
	})
	logger := slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", MaxDisk: 1 << 30, Join: join, Security: security, Logger: logger}, logged
}

func run(t *testing.T, cfg broker.Config) *broker.Node {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	node, err := broker.Start(ctx, cfg)
	check(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

func start(t *testing.T, security broker.Security, join ...string) *broker.Node {
	cfg, _ := configure(t, security, join...)
	return run(t, cfg)
}

func connect(t *testing.T, node *broker.Node, roots *x509.CertPool, user, password string) *client.Client {
	cfg := client.Config{Brokers: []string{node.Addr()}, User: user, Password: password}
	if roots != nil {
		cfg.TLS = &tls.Config{RootCAs: roots}
	}
	c, err := client.New(cfg)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestASecuredClusterJoinsServesAndDrains(t *testing.T) {
	cert, pool := certificate(t)
	for name, security := range map[string]broker.Security{
		"secret":         {ClusterSecret: clusterSecret},
		"secret and TLS": {ClusterSecret: clusterSecret, Certificate: cert, RootCAs: pool},
		"mutual TLS":     {Certificate: cert, PeerCAs: pool},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, roots, founder := t.Context(), pool, security
			if founder.AdminPassword = adminPassword; security.Certificate == nil {
				roots = nil
			}
			first := start(t, founder)
			second := start(t, security, first.Addr())
			admin, ann := connect(t, first, roots, "admin", adminPassword), connect(t, second, roots, "ann", annPassword)
			check(t, admin.CreateUser(ctx, "ann", annPassword, false))
			check(t, admin.CreateTopic(ctx, "t", client.TopicOptions{Partitions: 2, Replicas: 1}))
			check(t, admin.AddACLs(ctx, client.ACL{User: "ann", Operation: "all", Resource: client.OnTopic, Name: "t"}))
			producer, err := ann.NewProducer(ctx, "t", client.ProducerOptions{ManualPartitions: true})
			check(t, err)
			_, err = producer.Produce(ctx, client.Record{Partition: 0, Value: []byte("a")}, client.Record{Partition: 1, Value: make([]byte, 100_000)})
			producer.Close()
			check(t, err)

			if _, err := ann.Drain(ctx, 2, api.JobOptions{}); !errors.Is(err, client.ErrDenied) {
				t.Errorf("a drain by someone who is no admin: %v", err)
			}
			_, err = admin.Drain(ctx, 2, api.JobOptions{})
			check(t, err)
			_, err = admin.WaitDrain(ctx, 2, func(api.Job) {})
			check(t, err)
			read := 0
			check(t, ann.Consume(ctx, client.ConsumeOptions{Topics: []string{"t"}, From: client.Start(), Limit: 2}, func(records []client.Record) error {
				for _, r := range records {
					read += len(r.Value)
				}
				return nil
			}))
			if read != 100_001 {
				t.Errorf("read %d bytes", read)
			}

			strangers := map[*client.Client]error{
				connect(t, first, roots, "", ""): client.ErrLogin, connect(t, first, roots, "admin", annPassword): client.ErrLogin,
				connect(t, first, roots, adminPassword, "admin"): client.ErrLogin,
			}
			if roots != nil {
				strangers[connect(t, first, nil, "admin", adminPassword)] = client.ErrDenied
				strangers[connect(t, first, x509.NewCertPool(), "admin", adminPassword)] = client.ErrUnreachable
			}
			for stranger, want := range strangers {
				_, overKafka := stranger.Topics(ctx)
				if _, overHTTP := stranger.Status(ctx); !errors.Is(overKafka, want) || !errors.Is(overHTTP, want) {
					t.Errorf("want %q, got %v over Kafka's protocol and %v over HTTP", want, overKafka, overHTTP)
				}
			}
		})
	}
}

func TestANodeThatCannotProveItselfIsToldAndKeptOut(t *testing.T) {
	t.Parallel()
	cert, pool := certificate(t)
	other, _ := certificate(t)
	member := start(t, broker.Security{ClusterSecret: clusterSecret, Certificate: cert, PeerCAs: pool, AdminPassword: adminPassword})
	for why, security := range map[string]broker.Security{
		"the same cluster secret": {ClusterSecret: clusterSecret + "!", Certificate: cert, PeerCAs: pool},
		"remote error: tls":       {ClusterSecret: clusterSecret, Certificate: other, PeerCAs: pool},
		"asks nodes for":          {Certificate: cert, RootCAs: pool},
		"no --tls-cert":           {ClusterSecret: clusterSecret},
	} {
		cfg, logged := configure(t, security, member.Addr())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		done := make(chan error, 1)
		go func() {
			node, err := broker.Start(ctx, cfg)
			if err == nil {
				node.Close()
			}
			done <- err
		}()
		await.Eventually(t, "the join to be refused or to end", func() bool { return strings.Contains(logged(), why) || len(done) > 0 })
		cancel()
		if <-done == nil || !strings.Contains(logged(), why) {
			t.Errorf("it joined, or its log lacks %q:\n%s", why, logged())
		}
	}
}

func TestTheFirstAdminIsSetOnceUnlessReset(t *testing.T) {
	t.Parallel()
	cfg, _ := configure(t, broker.Security{})
	for _, step := range []struct {
		security broker.Security
		works    string // empty if the node must not start
	}{
		{broker.Security{ClusterSecret: clusterSecret}, ""},
		{broker.Security{ClusterSecret: clusterSecret, AdminPassword: "hush1"}, "hush1"},
		{broker.Security{ClusterSecret: clusterSecret, AdminPassword: "hush2"}, "hush1"},
		{broker.Security{}, ""},
		{broker.Security{ClusterSecret: clusterSecret, AdminPassword: "hush2", ResetAdmin: true}, "hush2"},
	} {
		if cfg.Security = step.security; step.works == "" {
			if _, err := broker.Start(t.Context(), cfg); !errors.Is(err, broker.ErrConfig) {
				t.Fatalf("%+v: %v", step, err)
			}
			continue
		}
		node := run(t, cfg)
		for _, password := range []string{"hush1", "hush2"} {
			if _, err := connect(t, node, nil, "admin", password).WhoAmI(t.Context()); (err == nil) != (password == step.works) {
				t.Errorf("%+v: %s gave %v", step, password, err)
			}
		}
		check(t, node.Close())
	}
}

type visit struct {
	method, path, user, host, origin string
	want                             int
}

func (v visit) make(t *testing.T, node *broker.Node) http.Header {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), v.method, "http://"+node.Addr()+v.path, strings.NewReader("{}"))
	check(t, err)
	if r.Host, r.Close = v.host, true; v.user != "" {
		r.SetBasicAuth(v.user, adminPassword)
	}
	if v.origin != "" {
		r.Header.Set("Origin", v.origin)
		r.Header.Set("X-Requested-With", "fetch")
	}
	resp, err := new(http.Transport).RoundTrip(r)
	check(t, err)
	if resp.Body.Close(); resp.StatusCode != v.want {
		t.Errorf("%+v: got %d", v, resp.StatusCode)
	}
	return resp.Header
}

func TestHTTPIsGuardedByTheSameUsers(t *testing.T) {
	t.Parallel()
	node := start(t, broker.Security{ClusterSecret: clusterSecret, AdminPassword: adminPassword})
	admin, ctx := connect(t, node, nil, "admin", adminPassword), t.Context()
	check(t, admin.CreateUser(ctx, "app", adminPassword, false))
	check(t, admin.CreateUser(ctx, "viewer", adminPassword, false))
	check(t, admin.AddACLs(ctx, client.ACL{User: "viewer", Operation: "alter", Resource: client.OnCluster}))
	for _, v := range []visit{
		{"GET", "/healthz", "", "", "", 200}, {"GET", "/readyz", "", "", "", 200}, {"GET", "/", "", "", "", 200},
		{"GET", "/v1/status", "", "", "", 401}, {"GET", "/%761/status", "", "", "", 401}, {"HEAD", "/metrics", "", "", "", 401},
		{"GET", "/v1/whoami", "app", "", "", 200}, {"GET", "/v1/topics", "app", "", "", 403},
		{"GET", "/metrics", "viewer", "", "", 200}, {"GET", "/debug/pprof/", "viewer", "", "", 403}, {"PATCH", "/v1/config", "viewer", "", "", 403},
		{"PATCH", "/v1/config", "admin", "", "", 200}, {"PATCH", "/v1/config", "admin", "", "http://elsewhere.example", 403},
		{"GET", "/v1/status", "", "", "http://" + node.Addr(), 401},
	} {
		if prompts := v.make(t, node).Get("WWW-Authenticate") != ""; prompts != (v.want == 401 && v.origin == "") {
			t.Errorf("%+v: the browser prompts: %v", v, prompts)
		}
	}
	// A password that the node remembers must not outlive a change.
	check(t, admin.SetPassword(ctx, "viewer", annPassword))
	check(t, admin.DeleteUser(ctx, "app"))
	visit{"GET", "/metrics", "viewer", "", "", 401}.make(t, node)
	visit{"GET", "/v1/whoami", "app", "", "", 401}.make(t, node)
}

func TestAnOpenNodeAnswersOnlyToItsOwnNames(t *testing.T) {
	t.Parallel()
	node := start(t, broker.Security{})
	for _, v := range []visit{
		{"GET", "/v1/status", "", "localhost:1", "", 200}, {"GET", "/v1/whoami", "", "[::1]:1", "", 200},
		{"GET", "/v1/status", "", "rebound.example:1", "", 403}, {"GET", "/v1/status", "", "localhost.example", "", 403},
		{"PATCH", "/v1/config", "", "rebound.example:1", "http://rebound.example:1", 403},
		{"PATCH", "/v1/config", "", "localhost:1", "http://localhost:1", 200},
	} {
		v.make(t, node)
	}
}
