package lifecycle

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/certtest"
)

// rotation is a cluster under traffic, each of whose nodes has files of its own.
type rotation struct {
	*scene
	traffic *workload.Traffic
}

// application reaches the cluster with TLS, as the user shop.
type application struct {
	workload.Brokers
	trust    *tls.Config
	password string
}

func (a application) Login() []kgo.Opt {
	return []kgo.Opt{kgo.DialTLSConfig(a.trust), kgo.SASL(scram.Auth{User: "shop", Pass: a.password}.AsSha256Mechanism())}
}

func (r *rotation) topicOf(brokers workload.Brokers, name string) *workload.Topic {
	topic, err := workload.CreateTopic(r.ctx, brokers, workload.TopicSpec{Name: name, Partitions: 6})
	r.must(err)
	r.t.Cleanup(topic.Close)
	return topic
}

func (r *rotation) file(n *testbed.Node, name string) string { return n.Dir + "." + name }

func (r *rotation) issue(n *testbed.Node, authority certtest.Certificate) {
	c := authority.Issue(r.t)
	certtest.Write(r.t, r.file(n, "cert"), c.Cert)
	certtest.Write(r.t, r.file(n, "key"), c.Key)
}

// flows returns once more records have been acknowledged, which takes every node.
func (r *rotation) flows() {
	r.t.Helper()
	r.must(r.traffic.Producer.WaitMore(r.ctx, 20))
}

// roll restarts one node after another, with all its files and further flags.
func (r *rotation) roll(flags ...string) {
	for _, n := range r.Nodes() {
		n.Flags = append([]string{
			"--tls-cert", r.file(n, "cert"), "--tls-key", r.file(n, "key"), "--tls-ca", r.file(n, "ca"), "--peer-ca", r.file(n, "ca"),
			"--cluster-secret-file", r.file(n, "secret"), "--admin-password-file", r.file(n, "password"),
		}, flags...)
		r.must(n.Stop(r.ctx))
		r.must(n.Start(r.ctx))
		r.must(r.WaitHealthy(r.ctx))
		r.flows()
	}
}

// step changes the files of one node after another. The check must say no, for that reason, until the last has taken them up.
func (r *rotation) step(reason string, change func(*testbed.Node)) {
	for i, n := range r.Nodes() {
		change(n)
		n.Signal(syscall.SIGHUP)
		last := i == len(r.Nodes())-1
		r.until(func() error {
			security, err := r.Client().CheckSecurity(r.ctx, 0)
			blockers := fmt.Sprint(security.Blockers)
			halfway := strings.Contains(blockers, reason) && !strings.Contains(blockers, "not taken up") && len(security.Nodes) == 3
			if err == nil && (last && !security.Ready || !last && !halfway) {
				err = fmt.Errorf("after node %d, the check has the blockers %s", n.ID, blockers)
			}
			return err
		})
		r.flows()
	}
}

func (r *rotation) prints(code int, pattern string, args ...string) {
	r.t.Helper()
	if got := e2etest.Run(r.t, r.Cluster, code, args...); !regexp.MustCompile(pattern).MatchString(got.Stdout) {
		r.t.Fatalf("ebb %v does not say %s:\n%s", args, pattern, got.Stdout)
	}
}

func (r *rotation) finish(traffic *workload.Traffic) {
	r.t.Helper()
	_, err := traffic.Finish(r.ctx)
	r.must(err)
	traffic.Topic.Close()
}

func TestAnOpenClusterIsSecuredAndAllItsKeysAreReplacedUnderTraffic(t *testing.T) {
	needSecurityFlag(t)
	const password, oldSecret, newSecret = "hush, the password", "hush, the old secret\n", "hush, the new secret\n"
	r := &rotation{scene: start(t, testbed.Options{Nodes: 3})}
	oldCA, newCA := certtest.Authority(t, "old"), certtest.Authority(t, "new")
	for _, n := range r.Nodes() {
		r.issue(n, oldCA)
		certtest.Write(t, r.file(n, "ca"), oldCA.Cert)
		certtest.Write(t, r.file(n, "secret"), []byte(oldSecret))
		certtest.Write(t, r.file(n, "password"), []byte(password))
	}
	orders := r.topicOf(workload.Seeds(r.Addresses()), "orders")
	anonymous := e2etest.Traffic(t, orders, workload.Writes{Rate: 200}, workload.Reads{Group: "before"})
	r.traffic = anonymous
	r.prints(3, "no node has logins or TLS", "security", "check")

	r.roll("--transitional", "logins,tls")
	r.prints(0, "node 1 is NOT secure", "status")

	// The application moves to TLS and a login, while its old instance still runs.
	trust, caFile := &tls.Config{RootCAs: certtest.Pool(oldCA, newCA)}, filepath.Join(r.Dir, "clients.ca")
	certtest.Write(t, caFile, oldCA.Cert, newCA.Cert)
	r.LogIn(trust, caFile, password)
	r.must(r.Client().CreateUser(r.ctx, "shop", password, false))
	payments := r.topicOf(application{r.Cluster, trust, password}, "payments")
	r.traffic = e2etest.Traffic(t, payments, workload.Writes{Rate: 200}, workload.Reads{Group: "after"})
	r.prints(3, `(?s)Kafka +- +a login +now.*Kafka +- +TLS +now.*shop +write on topic "payments" +now`, "security", "check")
	r.must(r.Client().AddACLs(r.ctx,
		client.ACL{User: "shop", Operation: "all", Resource: client.OnTopic, Name: "payments"},
		client.ACL{User: "shop", Operation: "read", Resource: client.OnGroup, Name: "after"}))
	r.finish(anonymous)
	r.prints(0, "no client would be locked out", "security", "check", "--since", "0s", "--wait")
	r.prints(3, `ebb-bench +Kafka +- +a login +20`, "security", "check")

	r.roll()
	r.prints(0, `(?s)^Ready: every node(.* required +required){3}`, "security", "check")
	stranger, err := client.New(client.Config{Brokers: r.Addresses()})
	r.must(err)
	defer stranger.Close()
	if _, err := stranger.Status(r.ctx); err == nil {
		t.Error("the closed cluster serves a client without TLS or a login")
	}

	r.step("differ in authorities", func(n *testbed.Node) { certtest.Write(t, r.file(n, "ca"), oldCA.Cert, newCA.Cert) })
	r.step("differ in the authority of", func(n *testbed.Node) { r.issue(n, newCA) })
	r.step("differ in authorities", func(n *testbed.Node) { certtest.Write(t, r.file(n, "ca"), newCA.Cert) })
	r.step("same cluster secrets", func(n *testbed.Node) { certtest.Write(t, r.file(n, "secret"), []byte(oldSecret+newSecret)) })
	r.step("same cluster secrets", func(n *testbed.Node) { certtest.Write(t, r.file(n, "secret"), []byte(newSecret)) })
	r.prints(0, `(?s)( required +required +1 +1 +\w+ +CN=new .*){3}`, "security", "check")
	r.finish(r.traffic)

	r.prints(0, `(?s)admin +127.0.0.1 +done +set password shop.* done +add ACL shop`, "audit")
	for _, n := range r.Nodes() {
		steps := []string{
			"start open", "stop", `start transitional \(logins,tls\)`, "start secured",
			`take up --peer-ca: "CN=old".* and "CN=new"`, "take up --tls-cert", `take up --peer-ca: "CN=new"`,
			"take up --cluster-secret-file: 2 cluster secrets", "take up --cluster-secret-file: 1 cluster secret",
		}
		ofNode := fmt.Sprintf(`:\d\d +%d +- +- +done +`, n.ID)
		r.prints(0, "(?s)"+ofNode+strings.Join(steps, ".*"+ofNode), "audit")
		log, err := os.ReadFile(n.LogPath)
		r.must(err)
		if regexp.MustCompile(`hush|failed its proof`).Match(log) {
			t.Errorf("the log of node %d holds a secret, or tells of two nodes that could not talk", n.ID)
		}
		expires, err := n.Metric(r.ctx, `ebb_certificate_expiry_timestamp_seconds{flag="--peer-ca"}`)
		if err != nil || int64(expires) != newCA.TLS.Leaf.NotAfter.Unix() {
			t.Errorf("node %d has its authority expire at %v: %v", n.ID, expires, err)
		}
	}
}
