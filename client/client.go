// Package client produces to, consumes from and administers an ebb cluster.
//
// Records, topics and groups go over the Kafka protocol, and everything else
// over the HTTP API on the same port. Any Kafka client can do the former; this
// package adds drains, rebalances and the rest of what only ebb has. It imports
// no server code.
package client

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	defaultPort = "9092"
	// dialTimeout is how long a dead host delays the attempt on the next one.
	dialTimeout = 3 * time.Second
	// retryDelay is short because a handover takes milliseconds.
	retryDelay = 50 * time.Millisecond
	// retryTimeout covers an election, and still lets a command end.
	retryTimeout = 20 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// Brokers are client addresses, as HOST:PORT or HOST for port 9092. Any
	// node will do, and they are tried in turn. The default is 127.0.0.1:9092.
	Brokers []string
	// ClientID names the application in the cluster's status. The default is "ebb".
	ClientID string
	// TLS is nil for plain TCP. Without a User, a certificate in it logs in.
	TLS *tls.Config
	// User and Password log in to a secured cluster. Without TLS, the calls
	// that go over HTTP send the password readable.
	User, Password string
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	nodes          *addressBook
	web            *http.Client
	scheme         string
	user, password string
	// self is the user that the cluster takes this client for, as far as the client knows.
	self string
	// options are what every Kafka connection of this client shares.
	options []kgo.Opt
	kafka   *kgo.Client
	admin   *kadm.Client
}

// New checks cfg and returns a client. It connects on first use.
func New(cfg Config) (*Client, error) {
	seeds, err := seedAddresses(cfg.Brokers)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	scheme, dial := "http", dialer.DialContext
	if cfg.TLS != nil {
		scheme = "https"
		dial = (&tls.Dialer{NetDialer: dialer, Config: cfg.TLS}).DialContext
	}
	c := &Client{
		scheme: scheme, user: cfg.User, password: cfg.Password, self: cfg.self(),
		nodes: &addressBook{seeds: seeds},
		web:   &http.Client{Transport: &http.Transport{DialContext: dial, DialTLSContext: dial, IdleConnTimeout: time.Minute}},
		options: []kgo.Opt{
			kgo.ClientID(cmp.Or(cfg.ClientID, "ebb")),
			kgo.Dialer(dial),
			kgo.MetadataMinAge(retryDelay),
			kgo.RetryBackoffFn(func(fails int) time.Duration { return min(time.Duration(fails)*retryDelay, time.Second) }),
			kgo.RetryTimeout(retryTimeout),
			kgo.DisableClientMetrics(),
		},
	}
	c.options = append(c.options, cfg.kafkaLogin()...)
	c.kafka, err = c.connect()
	if err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.kafka)
	return c, nil
}

// Close releases the client's connections. Producers are closed separately.
func (c *Client) Close() {
	c.kafka.Close()
	c.web.CloseIdleConnections()
}

func (c *Client) connect(extra ...kgo.Opt) (*kgo.Client, error) {
	seeds := kgo.SeedBrokers(c.nodes.inTurn()...)
	kafka, err := kgo.NewClient(slices.Concat(extra, c.options, []kgo.Opt{seeds})...)
	if err != nil {
		return nil, failf(ErrInvalid, "%v", err)
	}
	return kafka, nil
}

func seedAddresses(brokers []string) ([]string, error) {
	if len(brokers) == 0 {
		brokers = []string{"127.0.0.1"}
	}
	seeds := make([]string, len(brokers))
	for i, typed := range brokers {
		address := strings.TrimSpace(typed)
		if !strings.Contains(address, ":") {
			if _, err := strconv.Atoi(address); err == nil {
				return nil, failf(ErrInvalid, "%q is not an address: write HOST:PORT, such as 127.0.0.1:%s", typed, address)
			}
			address += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(address)
		number, _ := strconv.ParseUint(port, 10, 32)
		blank := strings.TrimSpace(typed) == ""
		badPort := number == 0 || number > 65535
		badHost := strings.ContainsAny(host, "/@?#,; \t")
		if err != nil || blank || badPort || badHost {
			return nil, failf(ErrInvalid, "%q is not an address: write HOST:PORT, such as 127.0.0.1:9092", typed)
		}
		seeds[i] = net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	}
	return seeds, nil
}
