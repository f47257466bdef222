package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/broker/internal/keyring"
	"github.com/ebb/ebb/internal/await"
)

// pollEvery is the time between two looks at the files. A change is taken up at the second look that sees it.
const pollEvery = 500 * time.Millisecond

// openKeyring reads the files. It also writes what they hold into the fields that they stand for,
// from which the rest of the configuration learns what the node has. What is in use later, only the keyring knows.
func (c *Config) openKeyring() error {
	given, files, err := c.forKeyring()
	if err == nil {
		c.keys, err = keyring.Open(given, files)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	keys := c.keys.Keys()
	c.Security.Certificate = keys.Pairs[keyring.Own].TLS
	c.Security.RootCAs = keys.Roots.Pool
	c.Security.PeerCAs = keys.Members.Pool
	if len(keys.Secrets) > 0 {
		c.Security.ClusterSecret = keys.Secrets[0]
	}
	c.Listeners = slices.Clone(c.Listeners)
	for i, l := range c.Listeners {
		c.Listeners[i].Certificate = keys.Pairs[strings.ToLower(l.Name)].TLS
	}
	return nil
}

func (c *Config) forKeyring() (keyring.Keys, keyring.Files, error) {
	s := c.Security
	given := keyring.Keys{
		Pairs:   map[string]keyring.Pair{},
		Roots:   keyring.Authorities{Pool: s.RootCAs},
		Members: keyring.Authorities{Pool: s.PeerCAs},
	}
	if s.ClusterSecret != "" {
		given.Secrets = []string{s.ClusterSecret}
	}
	files := keyring.Files{
		Pairs:   map[string]keyring.PairFiles{},
		Roots:   s.RootCAFile,
		Members: s.PeerCAFile,
		Clients: s.ClientCAFile,
		Secrets: s.ClusterSecretFile,
	}
	own := Listener{Name: keyring.Own, Certificate: s.Certificate, CertFile: s.CertFile, KeyFile: s.KeyFile}
	for _, l := range append([]Listener{own}, c.Listeners...) {
		name := strings.ToLower(l.Name)
		files.Pairs[name] = keyring.PairFiles{Cert: l.CertFile, Key: l.KeyFile}
		if l.Certificate == nil {
			continue
		}
		pair, err := keyring.NewPair(l.Certificate)
		if err != nil {
			return given, files, err
		}
		given.Pairs[name] = pair
	}
	return given, files, nil
}

// doorTLS has each handshake use the keys of its moment. It is nil for a listener without TLS. The zero Listener is the main port.
func (n *incarnation) doorTLS(l Listener) *tls.Config {
	if l.certificate(n.cfg.Security) == nil {
		return nil
	}
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return n.cfg.keys.Keys().ForClients(l.Name), nil }
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: current}
}

// surroundings needs the advertised addresses, and so the ports must be open.
func (n *incarnation) surroundings() keyring.Surroundings {
	hosts := map[string][]keyring.Host{}
	add := func(pair, address, flag string) {
		host, _, _ := split(address) // The address has been checked.
		hosts[pair] = append(hosts[pair], keyring.Host{Name: host, Flag: flag})
	}
	add(keyring.Own, n.cfg.Advertise, "--advertise")
	add(keyring.Own, n.cfg.PeerAdvertise, "--peer-advertise")
	for _, l := range n.cfg.Listeners {
		switch flag := "--listener-advertise " + l.Name; {
		case l.Certificate != nil:
			add(l.Name, l.Advertise, flag)
		case !l.Plaintext:
			add(keyring.Own, l.Advertise, flag)
		}
	}
	member := n.joined.Load()
	alone := member == nil || len(member.Quorum.State().Members()) == 1
	return keyring.Surroundings{Hosts: hosts, Alone: alone, Now: time.Now()}
}

func (n *incarnation) watchFiles(ctx context.Context) {
	await.Every(ctx, pollEvery, func() { n.noteFiles(n.cfg.keys.Poll(n.surroundings())) })
}

func (n *incarnation) reload() error {
	events := n.cfg.keys.Reload(n.surroundings())
	n.noteFiles(events)
	if len(events) == 0 {
		n.log.Info("read the certificates, authorities and cluster secret again, and none has changed")
	}
	var refusals []error
	for _, e := range events {
		if e.Refusal != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", e.Flag, e.Refusal))
		}
	}
	return errors.Join(refusals...)
}
