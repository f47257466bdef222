package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"
)

// ErrConfig is wrapped by the errors of Start that an invalid Config causes.
var ErrConfig = errors.New("invalid configuration")

// peerPortOffset is how far above the client port the peer port is by default.
const peerPortOffset = 1000

// Config describes a node. The zero value is node 1 of a new cluster, on
// 127.0.0.1:9092, with its data in ./ebb-data.
type Config struct {
	// ID is 0 for the data directory's own, or else the lowest that was never used.
	ID      int32
	DataDir string
	// Rack names what the node fails together with. Replicas are spread over racks.
	Rack string
	// Listen is where Kafka clients and HTTP are served. Port 0 takes any that is free.
	Listen string
	// Advertise is the address that clients are told. It defaults to Listen.
	Advertise string
	// PeerListen is where other nodes are served. It defaults to the client port + 1000.
	PeerListen string
	// PeerAdvertise defaults to the advertised host with the peer port.
	PeerAdvertise string
	// Join lists client addresses of the cluster's nodes. Without it, an empty node founds a cluster.
	Join []string
	// MaxDisk is the bytes that the node may use, or 0 for its whole file system.
	MaxDisk int64
	// DrainOnStop makes Stop empty the node.
	DrainOnStop bool
	// RecoverQuorum rebuilds the metadata quorum from this node's copy, for
	// when most voters are gone for good.
	RecoverQuorum bool
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof bool
	// Security is TLS, logins and the proof between nodes.
	Security Security
	// Logger defaults to slog.Default.
	Logger *slog.Logger

	// wall is the node's wall clock, which only tests replace.
	wall func() time.Time
}

func (c *Config) complete() error {
	c.DataDir, c.Listen, c.Logger = cmp.Or(c.DataDir, "ebb-data"), cmp.Or(c.Listen, "127.0.0.1:9092"), cmp.Or(c.Logger, slog.Default())
	if c.wall == nil {
		c.wall = time.Now
	}
	if c.ID < 0 || c.MaxDisk < 0 {
		return fmt.Errorf("%w: neither the id nor the disk limit can be negative", ErrConfig)
	}
	type named struct {
		name, address string
		dialled       bool
	}
	addresses := []named{{"listen", c.Listen, false}, {"advertise", c.Advertise, true}, {"peer-listen", c.PeerListen, false}, {"peer-advertise", c.PeerAdvertise, true}}
	for _, address := range c.Join {
		addresses = append(addresses, named{"join", address, true})
	}
	for _, a := range addresses {
		host, port, err := split(a.address)
		switch {
		case a.address == "":
		case err != nil:
			return fmt.Errorf("%w: %s %q is not HOST:PORT, such as 127.0.0.1:9092", ErrConfig, a.name, a.address)
		case a.dialled && (port == 0 || wildcard(host)):
			return fmt.Errorf("%w: %s %q is not an address that can be dialled; give the host's name and port", ErrConfig, a.name, a.address)
		}
	}
	if c.PeerListen == "" {
		host, port, _ := split(c.Listen)
		if port != 0 {
			port += peerPortOffset
		}
		if c.PeerListen = net.JoinHostPort(host, strconv.Itoa(port)); port > 65535 {
			return fmt.Errorf("%w: there is no port %d above the client port; give peer-listen", ErrConfig, peerPortOffset)
		}
	}
	return c.checkSecurity()
}

func split(address string) (string, int, error) {
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return host, int(port), err
}

func wildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// advertised is the address at which others reach a listener. For one on all
// interfaces that is the host of an address that is advertised already, or else the machine's name.
func advertised(listen string, listener net.Listener, other string) (string, error) {
	host, _, err := split(listen)
	if wildcard(host) && other != "" {
		host, _, err = split(other)
	} else if wildcard(host) {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), err
}
