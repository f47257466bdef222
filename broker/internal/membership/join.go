// Package membership gives a node its identity, gets it into a cluster, and takes it out again.
//
// A Joiner locks the data directory, founds or joins, and registers each incarnation. The Membership that results
// watches for the reasons that end it. Of the records, these two know only their ledger. A Stopper hands
// the node's work to others before it ends, as the pure core in package stop decides.
package membership

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

// Why a node may not start, or not go on. A removed node and a second process
// with one id get a *metadata.Error of kind Removed or InUse.
var (
	ErrLocked     = errors.New("the data directory is in use by another process")
	ErrForeign    = errors.New("wrong cluster")
	ErrSuperseded = errors.New("another process has taken this node's id")
	// ErrRejoin ends a membership whose copy of the metadata is of no more use.
	// The next Connect, in this process or another, rejoins with a new one.
	ErrRejoin = errors.New("this node must start again to rejoin the cluster, and keeps its records")
)

// Config is what the operator has said.
type Config struct {
	FS  vfs.FS
	Dir string
	// ID is 0 for the directory's own, else the lowest that was never used.
	ID ids.Node
	// Join holds client addresses.
	Join []string
	Rack string
	// Address and PeerAddress are the advertised ones.
	Address, PeerAddress string
	// RecoverQuorum rebuilds the quorum from the newest metadata of the nodes that answer, unless most voters answer.
	RecoverQuorum bool
	// Security is how nodes prove themselves to each other. It is nil if they do not.
	Security *peer.Security
	// Release is the ebb that the node runs.
	Release release.Release
	// RaiseRecords marks the node's records as being of a cluster level. It is called from Connect on.
	RaiseRecords func(release.Level) error
	Logger       *slog.Logger
}

// Joiner holds a data directory. Only who and update take its locks themselves, and no method needs them.
type Joiner struct {
	config  Config
	logger  *slog.Logger
	process uint64 // It lets the node recognise itself in the --join list.
	lock    io.Closer
	log     *quorum.Log
	ledger  *custody.Ledger

	opened time.Time
	// waitingFor is the last reason to wait that was logged, and waitLogged is when.
	waitingFor string
	waitLogged time.Time

	// saving is held across a write of the identity, so that mu need not be.
	saving sync.Mutex
	// mu guards identity once Open has returned.
	mu       sync.Mutex
	identity identity
}

// Open creates or locks the data directory, and finds out whose it is.
func Open(config Config) (*Joiner, error) {
	if config.ID < 0 {
		return nil, fmt.Errorf("--id must be 1 or more, not %d", config.ID)
	}
	var err error
	config.Join, err = cleanJoinList(config.Join)
	if err != nil {
		return nil, err
	}
	j := &Joiner{config: config, logger: config.Logger, process: ids.Random[uint64](), opened: time.Now()}
	if j.logger == nil {
		j.logger = slog.New(slog.DiscardHandler)
	}
	if err := j.lockDirectory(); err != nil {
		return nil, err
	}
	if err := j.load(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// cleanJoinList checks the addresses, and returns them without blanks.
func cleanJoinList(addresses []string) ([]string, error) {
	var clean []string
	for _, address := range addresses {
		address = strings.TrimSpace(address)
		if address == "" {
			continue
		}
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return nil, fmt.Errorf("--join: %q is not of the form HOST:PORT", address)
		}
		clean = append(clean, address)
	}
	return clean, nil
}

func (j *Joiner) lockDirectory() error {
	if err := dbguard.MakeDir(j.config.FS, j.config.Dir); err != nil {
		return fmt.Errorf("cannot create the data directory: %w", err)
	}
	lock, err := j.config.FS.Lock(j.path(lockFile))
	if err == nil {
		j.lock = lock
		return nil
	}
	// Anything but an error of the system is a lock held within this process.
	errno, ofTheSystem := errors.AsType[syscall.Errno](err)
	if !ofTheSystem || errno == syscall.EAGAIN {
		return fmt.Errorf("%s: %w; stop it, or choose another --data-dir", j.config.Dir, ErrLocked)
	}
	return fmt.Errorf("cannot lock the data directory: %w", err)
}

// Close releases the data directory. Close the Membership first.
func (j *Joiner) Close() error { return errors.Join(j.closeLog(), j.lock.Close()) }

// Connect founds, joins or returns to the cluster, and registers this incarnation.
// While there is no quorum it waits, and logs what for. Handler must be served
// meanwhile. The listener is closed on an error, and else with the Membership,
// which outlives ctx.
func (j *Joiner) Connect(ctx context.Context, ledger *custody.Ledger, listener net.Listener) (*Membership, error) {
	j.ledger = ledger
	ledger.OnDoubt = j.barLevel1
	if j.log != nil && j.log.State() != nil {
		ledger.Assume(j.log.Generation())
	}
	port := newPort(listener)
	for {
		m, err := j.connect(ctx, port)
		if err == nil {
			m.port = port
			j.logger.Info("joined the cluster", "node", m.Node, "cluster", m.Cluster, "incarnation", m.Incarnation)
			return m, nil
		}
		if !errors.Is(err, ErrRejoin) {
			port.close()
			return nil, err
		}
	}
}

// connect is one attempt of Connect, with one copy of the metadata.
func (j *Joiner) connect(ctx context.Context, port *port) (*Membership, error) {
	if err := j.readyLog(); err != nil {
		return nil, err
	}
	self := metadata.Register{
		Node:        j.config.ID,
		Member:      j.log.Member(),
		Disk:        j.ledger.Disk(),
		Address:     j.config.Address,
		PeerAddress: j.config.PeerAddress,
		Rack:        j.config.Rack,
		Release:     j.config.Release,
	}
	if own := j.who().Node; own != 0 {
		self.Node = own
	}
	if j.log.State() == nil && j.config.RecoverQuorum {
		return nil, fmt.Errorf("--recover-quorum: %s holds no usable copy of the metadata; use it on another node that survived",
			j.config.Dir)
	}
	if j.who().Cluster == "" {
		if err := j.retry(ctx, func() error { return j.foundOrFind(ctx, self) }); err != nil {
			return nil, err
		}
	}

	var admitted ids.Incarnation
	var err error
	if j.log.State() == nil {
		admitted, err = j.enter(ctx, self, port)
	} else {
		err = j.retry(ctx, func() error { return j.resume(ctx, port) })
	}
	if err != nil {
		return nil, err
	}
	// An admission may have given the node its id, and a check of its records may have drawn a new disk id.
	self.Node = j.who().Node
	self.Disk = j.ledger.Disk()

	m, err := j.startMembership(port)
	if err != nil {
		return nil, err
	}
	err = m.register(ctx, self, admitted)
	if err == nil {
		err = m.markStart(ctx)
	}
	if err != nil {
		m.stop()
		return nil, err
	}
	m.registered.Store(true)
	m.running.Go(m.watchStanding)
	m.running.Go(m.checkWithLatecomers)
	return m, nil
}

func (j *Joiner) transport(node ids.Node, generation uint64, onForeign func(peer.Hello)) *peer.Transport {
	return peer.New(peer.Config{
		Cluster:    j.who().Cluster,
		Generation: generation,
		Node:       node,
		Member:     j.log.Member(),
		Advertise:  j.config.PeerAddress,
		Release:    j.config.Release,
		Logger:     j.logger,
		OnForeign:  onForeign,
		Security:   j.config.Security,
	})
}
