package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

func listenerAt(node *Node, name string) string {
	return node.latest.Load().cfg.advertisedListeners()[name].Address
}

func listenerProblem(t *testing.T, admin *client.Client) string {
	status, err := admin.Status(t.Context())
	succeed(t, err)
	for _, p := range status.Problems {
		if p.Code == api.ListenerDiffers {
			return p.Message
		}
	}
	return ""
}

func TestAClientIsToldOnlyAddressesOfItsListener(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var nodes []*Node
	var join, outside []string
	for range 3 {
		cfg := quietConfig(t.TempDir(), join...)
		cfg.Listeners = []Listener{{Name: "Outside", Listen: "127.0.0.1:0"}}
		nodes = append(nodes, startNode(ctx, t, cfg))
		join, outside = []string{nodes[0].Addr()}, append(outside, listenerAt(nodes[len(nodes)-1], "outside"))
	}
	var dialled sync.Map
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		dialled.Store(address, true)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	kafka := newKafkaClient(t, kgo.SeedBrokers(outside[0]), kgo.Dialer(dial), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))
	created, err := kadm.NewClient(kafka).CreateTopic(ctx, 3, 1, nil, "t")
	succeed(t, err)
	succeed(t, kafka.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr())
	succeed(t, kafka.PollFetches(ctx).Err())

	// Two of the three partitions are led elsewhere, so these answers carry hints.
	produce := &kmsg.ProduceRequest{Acks: 1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", TopicID: created.ID}}}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: "t", TopicID: created.ID}}
	for index := range int32(3) {
		batch := record.Build([]record.Record{{Timestamp: record.NoTimestamp}})
		produce.Topics[0].Partitions = append(produce.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: batch})
		fetch.Topics[0].Partitions = append(fetch.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1})
	}
	produced, err := produce.RequestWith(ctx, kafka.Broker(1))
	succeed(t, err)
	fetched, err := fetch.RequestWith(ctx, kafka.Broker(1))
	succeed(t, err)
	cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, kafka)
	succeed(t, err)
	status, err := newAdminClient(t, outside[1]).Status(ctx)
	succeed(t, err)

	var told []string
	tell := func(host string, port int32) { told = append(told, fmt.Sprint(host, ":", port)) }
	for _, b := range produced.Brokers {
		tell(b.Host, b.Port)
	}
	for _, b := range fetched.Brokers {
		tell(b.Host, b.Port)
	}
	for _, b := range cluster.Brokers {
		tell(b.Host, b.Port)
	}
	for _, n := range status.Nodes {
		told = append(told, n.Address)
	}
	if len(told) != 2+2+3+3 {
		t.Errorf("it is told of %v", told)
	}
	for address := range dialled.Range {
		told = append(told, address.(string))
	}
	if strays := slices.DeleteFunc(told, func(a string) bool { return slices.Contains(outside, a) }); len(strays) > 0 {
		t.Errorf("a client of %v is sent to %v", outside, strays)
	}
}

func TestANodeThatLacksAListenerIsLeftOutAndNamed(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cfg := quietConfig(t.TempDir())
	cfg.Listeners = []Listener{{Name: "outside", Listen: "127.0.0.1:0"}}
	first := startNode(ctx, t, cfg)
	second := startNode(ctx, t, quietConfig(t.TempDir(), first.Addr()))
	_, err := kadm.NewClient(newKafkaClient(t, kgo.SeedBrokers(second.Addr()))).CreateTopic(ctx, 2, 1, nil, "t")
	succeed(t, err)

	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, newKafkaClient(t, kgo.SeedBrokers(listenerAt(first, "outside"))))
	succeed(t, err)
	unreachable := func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader == -1 && p.ErrorCode == kerr.ListenerNotFound.Code
	}
	if len(resp.Brokers) != 1 || len(slices.DeleteFunc(resp.Topics[0].Partitions, unreachable)) != 1 {
		t.Errorf("the metadata is %+v", resp)
	}
	if got := listenerProblem(t, newAdminClient(t, second.Addr())); !strings.Contains(got, "listener outside cannot reach node 2") {
		t.Errorf("the status says %q", got)
	}
}

func TestEachListenerHasItsOwnSecurity(t *testing.T) {
	t.Parallel()
	const password = "sixteen bytes or more"
	ctx := t.Context()
	web := httptest.NewTLSServer(nil) // It has a certificate for 127.0.0.1.
	web.Close()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(web.Certificate())

	cfg := quietConfig(t.TempDir())
	cfg.Security = Security{ClusterSecret: password, AdminPassword: password}
	cfg.Listeners = []Listener{
		{Name: "public", Listen: "127.0.0.1:0", Certificate: &web.TLS.Certificates[0]},
		{Name: "sidecar", Listen: "127.0.0.1:0", User: "app"},
	}
	node := startNode(ctx, t, cfg)
	admin, err := client.New(client.Config{Brokers: []string{listenerAt(node, "public")}, TLS: trust, User: "admin", Password: password})
	succeed(t, err)
	defer admin.Close()
	create := func(address, topic string, options ...kgo.Opt) error {
		kafka := newKafkaClient(t, append(options, kgo.SeedBrokers(address), kgo.RequestRetries(0))...)
		_, err := kadm.NewClient(kafka).CreateTopic(ctx, 1, 1, nil, topic)
		return err
	}
	sidecar := listenerAt(node, "sidecar")
	if create(sidecar, "own") == nil {
		t.Error("a client is let in as a user who does not exist")
	}
	await.Eventually(t, "the status to name the missing user", func() bool {
		status, err := admin.Status(ctx)
		return err == nil && strings.Contains(fmt.Sprint(status.Problems), `user "app", who does not exist`)
	})
	succeed(t, admin.CreateUser(ctx, "app", password, false))
	succeed(t, admin.AddACLs(ctx, client.ACL{User: "app", Operation: "create", Resource: client.OnTopic, Name: "own"}))
	if create(node.Addr(), "own") == nil || create(listenerAt(node, "public"), "own", kgo.DialTLSConfig(trust)) == nil {
		t.Error("another listener needs no login")
	}
	succeed(t, create(sidecar, "own"))
	if err := create(sidecar, "other"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("without an ACL: %v", err)
	}
	if _, err := newAdminClient(t, sidecar).Status(ctx); !errors.Is(err, client.ErrLogin) {
		t.Errorf("HTTP without a login: %v", err)
	}
}

func TestAListenerWaitsForTheFinishAndGoesWithItsFlag(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, older)
	succeed(t, f.nodes[1].Close())
	cfg := f.config(1, newer)
	cfg.Listeners = []Listener{{Name: "outside", Listen: "127.0.0.1:0"}}
	f.nodes[1] = startNode(t.Context(), t, cfg)
	admin := f.admin(1)
	await.Eventually(t, "the status to name the level", func() bool { return strings.Contains(listenerProblem(t, admin), "level 2") })
	if got := stateOf(f.nodes[1]).Node(1).Listeners; got != nil {
		t.Fatalf("level 1 stores %v", got)
	}
	mustFinish(t, admin)
	await.Eventually(t, "the listener to be announced", func() bool {
		return stateOf(f.nodes[1]).Node(1).AddressOn("outside") != "" && listenerProblem(t, admin) == ""
	})
	f.run(1, newer)
	await.Eventually(t, "the listener to be withdrawn", func() bool { return len(stateOf(f.nodes[1]).Node(1).Listeners) == 0 })
}

// It checks the configuration alone, and listens nowhere.
func TestABadListenerIsNamedWithItsFault(t *testing.T) {
	const at = "127.0.0.1:1"
	secured := Security{ClusterSecret: "sixteen bytes or more"}
	for fault, cfg := range map[string]Config{
		`"no spaces" needs a name`:       {Listeners: []Listener{{Name: "no spaces", Listen: at}}},
		`"a" is given twice`:             {Listeners: []Listener{{Name: "a", Listen: at}, {Name: "A", Listen: at}}},
		`"a" has no address`:             {Listeners: []Listener{{Name: "a", Advertise: at}}},
		`listener a "9094" is not`:       {Listeners: []Listener{{Name: "a", Listen: "9094"}}},
		`"0.0.0.0:1" is not an address`:  {Listeners: []Listener{{Name: "a", Listen: at, Advertise: "0.0.0.0:1"}}},
		`has a certificate`:              {Listeners: []Listener{{Name: "a", Listen: at, Plaintext: true, Certificate: &tls.Certificate{}}}},
		`means TLS in Kafka`:             {Listeners: []Listener{{Name: "SASL_SSL", Listen: at}}},
		`has no logins`:                  {Listeners: []Listener{{Name: "a", Listen: at, User: "app"}}},
		`anyone who can reach :1 could`:  {Listeners: []Listener{{Name: "a", Listen: ":1"}}},
		`can reach :1 act as user "app"`: {Listeners: []Listener{{Name: "a", Listen: ":1", User: "app"}}, Security: secured},
		`at most 16`:                     {Listeners: make([]Listener, maxListeners+1)},
	} {
		if err := cfg.complete(); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), fault) {
			t.Errorf("want %s, got %v", fault, err)
		}
	}
}
