package broker

import (
	"crypto/tls"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/listener"
	"github.com/ebb/ebb/internal/metadata"
)

// maxListeners keeps a node's entry in the metadata small.
const maxListeners = 16

var listenerName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

// Listener is a further port for clients, as for those outside a container's network. A client that comes
// through it is told each node's address on the listener of the same name. It needs cluster level 2.
type Listener struct {
	// Name is the same on every node. Letter case does not count.
	Name string
	// Listen and Advertise are like those of Config.
	Listen, Advertise string
	// Certificate takes the place of the node's. Plaintext does without TLS, though the node has a certificate.
	Certificate *tls.Certificate
	Plaintext   bool
	// CertFile and KeyFile take the place of Certificate, and are watched like those of Security.
	CertFile, KeyFile string
	// User lets Kafka clients of a secured node in without a login, with the rights of this user.
	User string
}

// certificate is nil for a listener without TLS.
func (l Listener) certificate(node Security) *tls.Certificate {
	if l.Certificate != nil || l.Plaintext {
		return l.Certificate
	}
	return node.Certificate
}

// completeListeners leaves the caller's slice alone.
func (c *Config) completeListeners() error {
	if len(c.Listeners) > maxListeners {
		return fmt.Errorf("%w: there are %d listeners, and a node has at most %d", ErrConfig, len(c.Listeners), maxListeners)
	}
	c.Listeners = slices.Clone(c.Listeners)
	for i := range c.Listeners {
		l := &c.Listeners[i]
		l.Name = strings.ToLower(l.Name)
		l.User = strings.TrimPrefix(l.User, "User:")
		if fault := l.fault(c.Listeners[:i], c.Security); fault != "" {
			return fmt.Errorf("%w: listener %.40q %s", ErrConfig, l.Name, fault)
		}
	}
	return nil
}

func (l Listener) fault(earlier []Listener, s Security) string {
	switch {
	case !listenerName.MatchString(l.Name):
		return "needs a name of up to 32 letters, digits, hyphens and underscores"
	case slices.ContainsFunc(earlier, func(other Listener) bool { return other.Name == l.Name }):
		return "is given twice"
	case l.Listen == "":
		return fmt.Sprintf("has no address to listen on; give --listener %s=HOST:PORT", l.Name)
	case l.Plaintext && l.Certificate != nil:
		return "is to be plaintext, and has a certificate; give one of the two"
	case (l.Name == "ssl" || l.Name == "sasl_ssl") && l.certificate(s) == nil:
		return "has a name that means TLS in Kafka, and would be plaintext; give it a certificate, or another name"
	case l.User != "" && !s.secured():
		return "names a user, and this node has no logins; give --cluster-secret-file and --admin-password-file"
	case l.User != "" && !loopback(l.Listen) && !s.Insecure:
		return fmt.Sprintf("lets anyone who can reach %s act as user %q; accept that with --insecure", l.Listen, l.User)
	}
	return ""
}

// openListeners opens the further ports, as listen does.
func (n *incarnation) openListeners() ([]listener.Door, error) {
	var doors []listener.Door
	advertisedBy := map[string]string{n.cfg.Advertise: "--advertise"}
	for i := range n.cfg.Listeners {
		l := &n.cfg.Listeners[i]
		socket, err := n.listen("listener "+l.Name+"=HOST:PORT", &l.Listen, &l.Advertise, n.cfg.Advertise)
		if err != nil {
			return nil, err
		}
		if other, taken := advertisedBy[l.Advertise]; taken {
			return nil, fmt.Errorf("%w: listener %q advertises %s, as %s does; each needs an address of its own",
				ErrConfig, l.Name, l.Advertise, other)
		}
		advertisedBy[l.Advertise] = fmt.Sprintf("listener %q", l.Name)
		doors = append(doors, listener.Door{
			Listener:  socket,
			TLS:       n.doorTLS(*l),
			AlwaysTLS: l.Certificate != nil,
			Entrance:  conn.Entrance{Listener: l.Name, User: l.User},
		})
	}
	return doors, nil
}

// advertisedListeners is what the cluster knows of each.
func (c *Config) advertisedListeners() map[string]metadata.Listener {
	listeners := map[string]metadata.Listener{}
	for _, l := range c.Listeners {
		listeners[l.Name] = metadata.Listener{Address: l.Advertise, TLS: l.certificate(c.Security) != nil, User: l.User}
	}
	return listeners
}
