// Package broker runs one ebb node inside a Go program, as `ebb serve` does.
//
//	node, err := broker.Start(ctx, broker.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
//	...
//	defer node.Close()
//
// Any Kafka client can then use node.Addr().
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/httpapi"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/broker/internal/listener"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/broker/internal/timekeeper"
	"github.com/ebb/ebb/drain/transfer"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// incarnation is one registered run of a node, with all its parts.
type incarnation struct {
	cfg Config
	fs  vfs.FS
	log *slog.Logger
	// notices are what this node has to say in `ebb status`.
	notices *problem.Notices
	// clock dates arrivals, and says what has come of age.
	clock *clock.Clock

	process    metadata.Process
	storage    *storage.Engine
	ledger     *custody.Ledger
	member     *membership.Membership
	replicas   atomic.Pointer[replication.Manager]
	controller *controller.Controller
	kafka      *kafka.Server
	stopper    *membership.Stopper

	// life ends when the node should. Its cause is errClosed, or what went wrong.
	life context.Context
	end  context.CancelCauseFunc
	// undo is run from last to first when it has.
	undo []func() error
	done chan struct{}
	err  error
}

var errClosed = errors.New("closed")

func incarnate(ctx context.Context, fs vfs.FS, cfg Config) (*incarnation, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	for {
		n := &incarnation{cfg: cfg, fs: fs, log: cfg.Logger, notices: problem.NewNotices(cfg.Logger), done: make(chan struct{})}
		n.life, n.end = context.WithCancelCause(context.Background())
		err := n.start(ctx)
		if err == nil {
			go n.watch()
			return n, nil
		}
		n.end(err)
		if err = errors.Join(err, n.tearDown()); !errors.Is(err, membership.ErrRejoin) || ctx.Err() != nil {
			return nil, err
		}
		n.log.Warn("joining again", "reason", err)
	}
}

func (n *incarnation) start(ctx context.Context) error {
	clients, peers, err := n.listen()
	if err != nil {
		return err
	}
	if err := n.cfg.checkCertificate(); err != nil {
		return err
	}
	joiner, err := membership.Open(membership.Config{
		FS: n.fs, Dir: n.cfg.DataDir, ID: ids.Node(n.cfg.ID), Join: n.cfg.Join, Rack: n.cfg.Rack,
		Address: n.cfg.Advertise, PeerAddress: n.cfg.PeerAdvertise, RecoverQuorum: n.cfg.RecoverQuorum, Logger: n.log,
		Security: n.cfg.Security.forPeers(),
	})
	if err != nil {
		return err
	}
	n.undo = append(n.undo, joiner.Close)
	port := listener.Serve(listener.Config{Listener: clients, TLS: n.cfg.Security.forClients(), Joining: joiner.Handler(), Notices: n.notices, Logger: n.log})
	closePort := func() error { port.Close(); return nil }
	n.undo = append(n.undo, closePort)
	n.clock = timekeeper.Open(n.fs, n.cfg.DataDir, n.cfg.wall, n.log)
	if err := n.openStorage(); err != nil {
		return err
	}
	n.undo = append(n.undo, n.storage.Close)
	if n.ledger, err = custody.Open(n.storage); err != nil {
		return err
	}
	if n.member, err = joiner.Connect(ctx, n.ledger, peers); err != nil {
		return err
	}
	n.undo = append(n.undo, func() error { n.member.Close(); return nil })
	n.process = metadata.Process{Node: n.member.Node, Incarnation: n.member.Incarnation}
	n.log = n.log.With("node", n.process.Node)
	if err := n.settleAccess(ctx); err != nil {
		return err
	}
	n.wire(port)
	n.undo = append(n.undo, closePort)
	n.log.Info("serving", "address", n.cfg.Advertise, "peer_address", n.cfg.PeerAdvertise, "data_dir", n.cfg.DataDir, "cluster", n.member.Cluster)
	return nil
}

func (n *incarnation) listen() (clients, peers net.Listener, err error) {
	open := func(flag string, address, advertise *string, other string) (net.Listener, error) {
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return nil, fmt.Errorf("%w; stop what uses the address, or choose another with --%s", err, flag)
		}
		n.undo = append(n.undo, func() error { listener.Close(); return nil })
		host, _, _ := split(*address) // a later incarnation takes the same port, also after port 0
		*address = net.JoinHostPort(host, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
		if *advertise == "" {
			*advertise, err = advertised(*address, listener, other)
		}
		return listener, err
	}
	if clients, err = open("listen", &n.cfg.Listen, &n.cfg.Advertise, n.cfg.PeerAdvertise); err == nil {
		peers, err = open("peer-listen", &n.cfg.PeerListen, &n.cfg.PeerAdvertise, n.cfg.Advertise)
	}
	return clients, peers, err
}

func (n *incarnation) wire(port *listener.Port) {
	metadata, transport := n.member.Quorum, n.member.Transport
	replicas := replication.New(replication.Config{
		Process: n.process, Storage: n.storage, Ledger: n.ledger, Metadata: metadata, Transport: transport, Clock: n.clock, Notices: n.notices, Logger: n.log,
	})
	n.replicas.Store(replicas)
	copier := transfer.NewCopier(replicas, transport)
	groups := coordinator.New(coordinator.Config{
		Node: n.process.Node, Metadata: metadata, Replicas: replicas, Clock: n.clock, Notices: n.notices, Fail: n.end, Logger: n.log,
	})
	n.controller = controller.New(controller.Config{
		Process: n.process, Metadata: metadata, Transport: transport, Storage: n.storage, Ledger: n.ledger, Replicas: replicas, Copier: copier,
		P99: func() time.Duration { return n.kafka.ProduceP99() }, StoreTrouble: replicas.SharedStore().Trouble, Notices: n.notices, Logger: n.log,
	})
	logins := n.cfg.Security.logins()
	n.kafka = kafka.New(kafka.Config{
		Node: n.process.Node, DataDir: n.cfg.DataDir, Metadata: metadata, Replicas: replicas, Groups: groups, Reassigner: n.controller, Logins: logins, Storage: n.storage,
		Notices: n.notices, Logger: n.log,
	})
	leftovers := &leftover.Keeper{Node: n.process.Node, FS: n.fs, DataDir: n.cfg.DataDir, Storage: n.storage, Replicas: replicas, Notices: n.notices}
	clocks := &timekeeper.Keeper{
		Node: n.process.Node, FS: n.fs, DataDir: n.cfg.DataDir, Clock: n.clock, Metadata: metadata, Transport: transport, Notices: n.notices, Logger: n.log,
	}
	n.stopper = &membership.Stopper{
		Process: n.process, Drain: n.cfg.DrainOnStop, Metadata: metadata, Controller: n.controller, Replicas: replicas, Storage: n.storage,
		HasClients: func() bool { return len(n.kafka.Clients()) > 0 }, Notices: n.notices, Logger: n.log,
	}
	var wg sync.WaitGroup
	for _, run := range []func(context.Context){
		clocks.Run, replicas.Run, copier.Run, groups.Run, n.kafka.WatchQuorum, n.controller.Run, leftovers.Run,
	} {
		wg.Go(func() { run(n.life) })
	}
	stocked := make(chan struct{})
	wg.Go(func() {
		n.kafka.StockProducerIDs(n.life)
		close(stocked)
		n.kafka.Run(n.life)
	})
	n.undo = append(n.undo, func() error { wg.Wait(); return nil })
	select {
	case <-stocked:
	case <-time.After(2 * time.Second): // other clients must not wait for a quorum that has just gone
		n.log.Warn("new idempotent producers cannot start here until the quorum answers")
	}
	port.Open(n.kafka, n.guard(logins, httpapi.New(httpapi.Config{
		Node: n.process.Node, Metadata: metadata, Transport: transport, Controller: n.controller,
		Kafka: n.kafka, Groups: groups, Replicas: replicas, Storage: n.storage, Leftovers: leftovers, Pprof: n.cfg.Pprof,
	})))
}

// stop does all that Node.Stop does before it closes the node.
func (n *incarnation) stop(ctx context.Context) error {
	select {
	case <-n.life.Done():
		return nil
	default:
	}
	err := n.stopper.Stop(ctx, n.life)
	quiet, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	n.kafka.Quiesce(quiet)
	return err
}

func (n *incarnation) watch() {
	defer close(n.done)
	select {
	case <-n.member.Done():
		n.end(n.member.Err())
	case <-n.life.Done():
	}
	if n.err = n.tearDown(); !errors.Is(context.Cause(n.life), errClosed) {
		n.err = context.Cause(n.life)
	}
}

func (n *incarnation) tearDown() (err error) {
	for _, undo := range slices.Backward(n.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
