// Package membership gives a node its identity and gets it into a cluster: it locks
// the data directory, founds or joins, registers each run, and watches for the
// reasons that end a membership. Of the records it knows only their ledger.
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

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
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
	// Security is how nodes prove themselves to each other; nil if they do not.
	Security *peer.Security
	Logger   *slog.Logger
}

// Joiner holds a data directory.
type Joiner struct {
	config  Config
	logger  *slog.Logger
	process uint64 // lets the node recognise itself in the --join list
	lock    io.Closer
	log     *quorum.Log
	ledger  *custody.Ledger

	opened     time.Time
	waitingFor string
	waitLogged time.Time

	saving   sync.Mutex // held across a write of the identity, so that mu need not be
	mu       sync.Mutex
	identity identity
}

// Open creates or locks the data directory, and finds out whose it is.
func Open(config Config) (*Joiner, error) {
	j := &Joiner{config: config, logger: config.Logger, process: ids.Random[uint64](), opened: time.Now()}
	if j.logger == nil {
		j.logger = slog.New(slog.DiscardHandler)
	}
	if config.ID < 0 {
		return nil, fmt.Errorf("--id must be 1 or more, not %d", config.ID)
	}
	j.config.Join = nil
	for _, address := range config.Join {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return nil, fmt.Errorf("--join: %q is not of the form HOST:PORT", address)
		}
		j.config.Join = append(j.config.Join, address)
	}

	if err := dbguard.MakeDir(config.FS, config.Dir); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	var err error
	if j.lock, err = config.FS.Lock(j.path(lockFile)); err != nil {
		// Anything but an error of the system is a lock held within this process.
		if errno, ok := errors.AsType[syscall.Errno](err); !ok || errno == syscall.EAGAIN {
			return nil, fmt.Errorf("%s: %w; stop it, or choose another --data-dir", config.Dir, ErrLocked)
		}
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	}
	if err := j.load(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Close releases the data directory. Close the Membership first.
func (j *Joiner) Close() error { return errors.Join(j.closeLog(), j.lock.Close()) }

// Connect founds, joins or returns to the cluster, and registers this run.
// While there is no quorum it waits, and logs what for. Handler must be served
// meanwhile. The listener is closed on an error, and else with the Membership,
// which outlives ctx.
func (j *Joiner) Connect(ctx context.Context, ledger *custody.Ledger, listener net.Listener) (*Membership, error) {
	j.ledger = ledger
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

func (j *Joiner) connect(ctx context.Context, port *port) (*Membership, error) {
	if err := j.readyLog(); err != nil {
		return nil, err
	}
	self := metadata.Register{
		Node: j.config.ID, Member: j.log.Member(), Disk: j.ledger.Disk(),
		Address: j.config.Address, PeerAddress: j.config.PeerAddress, Rack: j.config.Rack,
	}
	if own := j.who().Node; own != 0 {
		self.Node = own
	}
	if j.log.State() == nil && j.config.RecoverQuorum {
		return nil, fmt.Errorf("--recover-quorum: %s holds no usable copy of the metadata; use it on another node that survived", j.config.Dir)
	}
	if j.who().Cluster == "" {
		if err := j.foundOrFind(ctx, self); err != nil {
			return nil, err
		}
	}

	var admitted ids.Incarnation
	var err error
	if j.log.State() == nil {
		admitted, err = j.enter(ctx, self, port)
	} else {
		err = j.resume(ctx, port)
	}
	if err != nil {
		return nil, err
	}
	self.Node, self.Disk = j.who().Node, j.ledger.Disk()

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
		Cluster: j.who().Cluster, Generation: generation, Node: node, Member: j.log.Member(),
		Advertise: j.config.PeerAddress, Logger: j.logger, OnForeign: onForeign, Security: j.config.Security,
	})
}

const (
	// retryPause is short, because the nodes of a new cluster start within moments of each other.
	retryPause = 100 * time.Millisecond
	// remindEvery is how often an unchanged reason to wait is logged again.
	remindEvery = 10 * time.Second
)

// pause logs what the node is waiting for, and lets a moment pass.
func (j *Joiner) pause(ctx context.Context, waitingFor string) error {
	if since := time.Since(j.waitLogged); since > remindEvery || (waitingFor != j.waitingFor && since > time.Second) {
		j.logger.Info("waiting to join the cluster", "for", waitingFor)
		j.waitingFor, j.waitLogged = waitingFor, time.Now()
	}
	if err := await.Sleep(ctx, retryPause); err != nil {
		return fmt.Errorf("still waiting for %s: %w", waitingFor, err)
	}
	return nil
}

// inParallel asks many at once, so that those that are silent cost one timeout together.
func inParallel[In, Out any](ctx context.Context, timeout time.Duration, inputs []In, ask func(context.Context, In) Out) []Out {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outputs := make([]Out, len(inputs))
	var asking sync.WaitGroup
	for i, input := range inputs {
		asking.Go(func() { outputs[i] = ask(ctx, input) })
	}
	asking.Wait()
	return outputs
}
