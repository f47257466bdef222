package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/certtest"
)

const transitionPassword = "sixteen bytes or more"

// inTransition returns the security of a node that waives both logins and TLS, and what its clients trust.
func inTransition(t *testing.T) (Security, *tls.Config) {
	authority := certtest.Authority(t, "ca")
	return Security{
		Certificate:   authority.Issue(t).TLS,
		RootCAs:       certtest.Pool(authority),
		ClusterSecret: transitionPassword,
		AdminPassword: transitionPassword,
		Transitional:  Transition{Logins: true, TLS: true},
	}, &tls.Config{RootCAs: certtest.Pool(authority)}
}

// connectAs has no login for an empty user, and no TLS for a nil trust.
func connectAs(t *testing.T, address, user string, trust *tls.Config) *client.Client {
	c, err := client.New(client.Config{Brokers: []string{address}, ClientID: "app", TLS: trust, User: user, Password: transitionPassword})
	succeed(t, err)
	t.Cleanup(c.Close)
	return c
}

func awaitLockouts(t *testing.T, admin *client.Client, within time.Duration, want ...string) {
	t.Helper()
	slices.Sort(want)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	succeed(t, await.Until(ctx, func() error {
		security, err := admin.CheckSecurity(ctx, within)
		var got []string
		for _, l := range security.Lockouts {
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(l.ClientID[:2], " ", l.User, " ", l.Reason, " ", l.Needs)), " "))
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, want) || security.Ready != (len(want) == 0) {
			return errors.Join(fmt.Errorf("the check lists %q, with the blockers %v", got, security.Blockers), err)
		}
		return nil
	}))
}

func TestANodeInTransitionServesAllAndListsWhomItWouldLockOut(t *testing.T) {
	t.Parallel()
	ctx, cfg := t.Context(), quietConfig(t.TempDir())
	var trust *tls.Config
	cfg.Security, trust = inTransition(t)
	cfg.Listeners = []Listener{
		{Name: "public", Listen: "127.0.0.1:0", Certificate: cfg.Security.Certificate},
		{Name: "sidecar", Listen: "127.0.0.1:0", Plaintext: true, User: "later"},
	}
	node := startNode(ctx, t, cfg)
	admin, shop := connectAs(t, node.Addr(), "admin", trust), connectAs(t, node.Addr(), "shop", trust)
	succeed(t, admin.CreateUser(ctx, "shop", transitionPassword, false))
	succeed(t, admin.CreateTopic(ctx, "orders", client.TopicOptions{}))

	// What a closed node would only leave out of a list is no lockout.
	if topics, err := shop.Topics(ctx); err != nil || len(topics) != 1 {
		t.Fatalf("a user without rights sees %v: %v", topics, err)
	}
	awaitLockouts(t, admin, time.Hour)

	// A topic that is asked for by name would be refused.
	login := kgo.SASL(plain.Auth{User: "shop", Pass: transitionPassword}.AsMechanism())
	monitor := newKafkaClient(t, kgo.SeedBrokers(node.Addr()), kgo.ClientID("app"), kgo.DialTLSConfig(trust), login)
	_, err := kadm.NewClient(monitor).ListTopics(ctx, "orders")
	succeed(t, err)
	awaitLockouts(t, admin, time.Hour, `ap shop no_acl describe on topic "orders"`)

	producer, err := shop.NewProducer(ctx, "orders", client.ProducerOptions{})
	succeed(t, err)
	defer producer.Close()
	_, err = producer.Produce(ctx, client.Record{})
	succeed(t, err)
	_, err = shop.Status(ctx)
	succeed(t, err)
	awaitLockouts(t, admin, time.Hour, `ap shop no_acl write on topic "orders"`, `ap shop no_acl describe-configs on topic "orders"`,
		`ap shop no_acl describe on topic "orders"`, "Go shop no_acl describe on the cluster")
	succeed(t, admin.AddACLs(ctx,
		client.ACL{User: "shop", Operation: "all", Resource: client.OnTopic, Name: "orders"},
		client.ACL{User: "shop", Operation: "describe", Resource: client.OnCluster}))
	awaitLockouts(t, admin, time.Hour)

	// A backup reads the users' hashes, and a restore makes users.
	for login, want := range map[string]int{"": http.StatusUnauthorized, "shop:" + url.PathEscape(transitionPassword) + "@": http.StatusForbidden} {
		for _, path := range []string{"/v1/backup/cut", "/v1/restore/begin"} {
			web := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
			resp, err := web.Post("https://"+login+node.Addr()+path, "application/json", nil)
			succeed(t, err)
			resp.Body.Close()
			if resp.StatusCode != want {
				t.Errorf("%s with the login %q: %s", path, login, resp.Status)
			}
		}
	}

	anonymous := connectAs(t, node.Addr(), "", nil)
	succeed(t, anonymous.CreateTopic(ctx, "anything", client.TopicOptions{}))
	for _, c := range []*client.Client{anonymous, shop} {
		user := c.CreateUser(ctx, "mallory", transitionPassword, true)
		acl := c.AddACLs(ctx, client.ACL{User: "shop", Operation: "all", Resource: client.OnCluster})
		if !errors.Is(user, client.ErrDenied) || !errors.Is(acl, client.ErrDenied) {
			t.Errorf("someone who is no admin makes a user: %v, and an ACL: %v", user, acl)
		}
	}
	alter := kadm.UpsertSCRAM{User: "mallory", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "x"}
	direct := newKafkaClient(t, kgo.SeedBrokers(node.Addr()), kgo.ClientID("app"))
	altered, err := kadm.NewClient(direct).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{alter})
	if !errors.Is(errors.Join(err, altered.Error()), kerr.ClusterAuthorizationFailed) || len(stateOf(node).Users) != 2 {
		t.Errorf("an anonymous client sets a credential: %v, %v", altered, err)
	}
	if _, err := connectAs(t, node.Addr(), "nobody", trust).Topics(ctx); !errors.Is(err, client.ErrLogin) {
		t.Errorf("a wrong login: %v", err)
	}
	if _, err := connectAs(t, listenerAt(node, "public"), "", nil).Status(ctx); !errors.Is(err, client.ErrDenied) {
		t.Errorf("plaintext on a listener with a certificate of its own: %v", err)
	}
	awaitLockouts(t, admin, 0, "ap no_login", "ap no_tls")
	anonymous.Close()
	direct.Close()
	awaitLockouts(t, admin, 0)
	awaitLockouts(t, admin, time.Hour, "ap no_login", "ap no_tls")

	// The listener's user does not exist yet.
	_, err = connectAs(t, listenerAt(node, "sidecar"), "", nil).Topics(ctx)
	succeed(t, err)
	awaitLockouts(t, admin, 0, "ap no_login")
}

// letsIn says whether a node serves a client without a login, and one without TLS, over both protocols.
func letsIn(t *testing.T, node *Node, trust *tls.Config) Transition {
	t.Helper()
	serves := func(c *client.Client) bool {
		_, overHTTP := c.Status(t.Context())
		_, overKafka := c.Topics(t.Context())
		if (overHTTP == nil) != (overKafka == nil) {
			t.Errorf("over HTTP %v, and over Kafka's protocol %v", overHTTP, overKafka)
		}
		return overHTTP == nil
	}
	return Transition{Logins: serves(connectAs(t, node.Addr(), "", trust)), TLS: serves(connectAs(t, node.Addr(), "admin", nil))}
}

func TestTheTransitionOpensNothingThatWasClosed(t *testing.T) {
	t.Parallel()
	ctx, cfg := t.Context(), quietConfig(t.TempDir())
	lenient, trust := inTransition(t)
	cfg.Security = Security{ClusterSecret: transitionPassword, AdminPassword: transitionPassword}
	succeed(t, startNode(ctx, t, cfg).Close())

	closed, reopened := lenient, lenient
	closed.Transitional = Transition{}
	reopened.Reopen = true
	for _, step := range []struct {
		why      string
		security Security
		want     Transition
	}{
		{"a secured node gets TLS, and is told to waive logins too", lenient, Transition{TLS: true}},
		{"it is closed", closed, Transition{}},
		{"the flag comes back", lenient, Transition{}},
		{"it is reopened", reopened, lenient.Transitional},
		{"it restarts in that transition", lenient, lenient.Transitional},
	} {
		cfg.Security = step.security
		node := startNode(ctx, t, cfg)
		if got := letsIn(t, node, trust); got != step.want {
			t.Errorf("%s: it waives %+v", step.why, got)
		}
		succeed(t, node.Close())
	}
}

func TestANewNodeJoinsATransitionAndDoesNotOpenAClosedCluster(t *testing.T) {
	t.Parallel()
	lenient, trust := inTransition(t)
	closed := lenient
	closed.Transitional = Transition{}
	join := func(founder, joiner Security) *Node {
		cfg := quietConfig(t.TempDir())
		cfg.Security = founder
		cfg = quietConfig(t.TempDir(), startNode(t.Context(), t, cfg).Addr())
		cfg.Security = joiner
		return startNode(t.Context(), t, cfg)
	}
	security, err := connectAs(t, join(Security{}, lenient).Addr(), "", nil).CheckSecurity(t.Context(), 0)
	succeed(t, err)
	if !strings.Contains(fmt.Sprint(security.Blockers), "logins or TLS: node 1 against node 2") || security.Nodes[1].Logins != api.DemandOptional {
		t.Errorf("in an open cluster: %+v", security)
	}
	node := join(closed, lenient)
	if got := letsIn(t, node, trust); got != (Transition{}) {
		t.Errorf("in a closed cluster it waives %+v", got)
	}
	admin := connectAs(t, node.Addr(), "admin", trust)
	await.Eventually(t, "the status to name the flag", func() bool {
		status, err := admin.Status(t.Context())
		return err == nil && strings.Contains(fmt.Sprint(status.Problems), "node 2 ignores --transitional logins,tls")
	})
}

func TestATransitionIsRefusedAtLevel1BeforeAnyPortOpens(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, newer, newer)
	for _, node := range f.nodes {
		succeed(t, node.Close())
	}
	// It must not wait for the quorum, with its ports open.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	cfg := f.config(1, newer)
	cfg.Security, _ = inTransition(t)
	if _, err := Start(ctx, cfg); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "needs cluster level 2") {
		t.Fatalf("at level 1: %v", err)
	}
}

func TestANodeThatWasSecuredAtLevel1StaysClosedAfterTheFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{ClusterSecret: transitionPassword, AdminPassword: transitionPassword}, newer)
	_, err := connectAs(t, f.nodes[1].Addr(), "admin", nil).FinishUpgrade(t.Context(), false)
	succeed(t, err)
	await.Eventually(t, "the record of demands", func() bool {
		demands, err := f.nodes[1].latest.Load().readDemands()
		return err == nil && demands.Proof
	})
	succeed(t, f.nodes[1].Close())
	cfg := f.config(1, newer)
	var trust *tls.Config
	cfg.Security, trust = inTransition(t)
	if got := letsIn(t, startNode(t.Context(), t, cfg), trust); got != (Transition{TLS: true}) {
		t.Errorf("it waives %+v", got)
	}
}
