package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/ebb/ebb/broker/internal/keyring"
	"github.com/ebb/ebb/internal/release"
)

// ErrConfig is wrapped by the errors of Start that an invalid Config causes.
var ErrConfig = errors.New("invalid configuration")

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
	// Listeners are further ports for clients.
	Listeners []Listener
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

	// keys has the certificates, authorities and secrets that are in use. Start sets it, and it outlasts an incarnation.
	keys *keyring.Keyring
	// wall is the node's wall clock, which only tests replace.
	wall func() time.Time
	// release is the ebb that the node says it is, which only tests replace.
	release release.Release
}

// complete fills in the defaults, and checks all that can be checked before the node listens.
func (c *Config) complete() error {
	c.DataDir = cmp.Or(c.DataDir, "ebb-data")
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:9092")
	c.Rack = strings.TrimSpace(c.Rack)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.release = cmp.Or(c.release, release.This())
	if c.wall == nil {
		c.wall = time.Now
	}
	if c.ID < 0 || c.MaxDisk < 0 {
		return fmt.Errorf("%w: neither the id nor the disk limit can be negative", ErrConfig)
	}
	if err := c.completeListeners(); err != nil {
		return err
	}
	if err := c.checkAddresses(); err != nil {
		return err
	}
	if err := c.choosePeerPort(); err != nil {
		return err
	}
	return c.checkSecurity()
}
