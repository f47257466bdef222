package broker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/auth/inspect"
	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/auth/setup"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/broker/internal/listener"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/broker/internal/timekeeper"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/storage"
)

// start opens the ports and the data directory, joins the cluster, and then serves.
// It leaves in undo how to close all that it has opened, also after an error.
func (n *incarnation) start(ctx context.Context) error {
	clients, err := n.listen("listen", &n.cfg.Listen, &n.cfg.Advertise, n.cfg.PeerAdvertise)
	if err != nil {
		return err
	}
	peers, err := n.listen("peer-listen", &n.cfg.PeerListen, &n.cfg.PeerAdvertise, n.cfg.Advertise)
	if err != nil {
		return err
	}
	further, err := n.openListeners()
	if err != nil {
		return err
	}
	if err := n.cfg.keys.Check(n.surroundings()); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	// A node that cannot join for want of the right file must take it up too.
	n.launch(n.watchFiles)
	joiner, err := n.openDirectory()
	if err != nil {
		return err
	}
	n.undo = append(n.undo, joiner.Close)
	if err := n.checkTransitionLevel(joiner.Lacks(release.Transition)); err != nil {
		return err
	}
	if err := n.beginTransition(); err != nil {
		return err
	}
	lockouts := lockout.NewRegister()
	n.port = listener.Serve(listener.Config{
		Doors:    append([]listener.Door{{Listener: clients, TLS: n.doorTLS(Listener{})}}, further...),
		Joining:  joiner.Handler(),
		Peers:    n.cfg.keys.Peers(),
		Lockouts: lockouts,
		Notices:  n.notices,
		Logger:   n.log,
	})
	n.atEnd(n.port.Close)

	n.clock = timekeeper.Open(n.fs, n.cfg.DataDir, n.cfg.wall, n.log)
	n.storage, err = leftover.OpenOrSetAside(n.storageOptions())
	if err != nil {
		return err
	}
	n.undo = append(n.undo, n.storage.Close)
	n.ledger, err = custody.Open(n.storage)
	if err != nil {
		return err
	}

	n.member, err = joiner.Connect(ctx, n.ledger, peers)
	if err != nil {
		return err
	}
	n.atEnd(n.member.Close)
	n.process = metadata.Process{Node: n.member.Node, Incarnation: n.member.Incarnation}
	n.log = n.log.With("node", n.process.Node)
	n.trail = audit.New(n.process.Node, n.member.Quorum, n.log)
	n.launch(n.trail.Run)
	n.joined.Store(n.member)
	if err := n.checkTransitionLevel(!n.member.Quorum.State().Level.Has(release.Transition)); err != nil {
		return err
	}
	if err := n.settleAccess(ctx); err != nil {
		return err
	}
	if err := n.settleTransition(); err != nil {
		return err
	}
	n.inspector = &inspect.Inspector{
		Node:      n.process.Node,
		Transport: n.member.Transport,
		Keys:      n.cfg.keys,
		Lockouts:  lockouts,
		Started:   time.Now(),
	}
	n.inspector.Serve()

	n.wire()
	n.noteStart()
	n.launch(n.watchSecurity)
	n.atEnd(n.port.Close) // Once there are clients, they must go before the parts that serve them.
	n.log.Info("serving", "version", n.cfg.release.Version, "level", n.member.Quorum.State().Level,
		"address", n.cfg.Advertise, "peer_address", n.cfg.PeerAdvertise, "data_dir", n.cfg.DataDir, "cluster", n.member.Cluster)
	for _, l := range n.cfg.Listeners {
		n.log.Info("listening", "listener", l.Name, "address", l.Advertise, "tls", l.certificate(n.cfg.Security) != nil, "user", l.User)
	}
	return nil
}

func (n *incarnation) openDirectory() (*membership.Joiner, error) {
	return membership.Open(membership.Config{
		FS:            n.fs,
		Dir:           n.cfg.DataDir,
		ID:            ids.Node(n.cfg.ID),
		Join:          n.cfg.Join,
		Rack:          n.cfg.Rack,
		Address:       n.cfg.Advertise,
		PeerAddress:   n.cfg.PeerAdvertise,
		RecoverQuorum: n.cfg.RecoverQuorum,
		Security:      n.cfg.keys.Peers(),
		Release:       n.cfg.release,
		RaiseRecords:  func(level release.Level) error { return n.storage.RaiseFormat(level) },
		Logger:        n.log,
	})
}

func (n *incarnation) settleAccess(ctx context.Context) error {
	err := setup.Settle(ctx, n.member, n.cfg.forSetup(n.trail, n.log))
	if _, mismatch := errors.AsType[setup.Mismatch](err); mismatch {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return err
}

func (n *incarnation) storageOptions() storage.Options {
	synced := func(id ids.Partition) {
		if replicas := n.replicas.Load(); replicas != nil {
			replicas.Synced(id)
		}
	}
	return storage.Options{
		FS:         n.fs,
		Dir:        filepath.Join(n.cfg.DataDir, "records"),
		MaxBytes:   n.cfg.MaxDisk,
		Logger:     n.log,
		Now:        n.clock.Stamp,
		Reached:    n.clock.Reached,
		OnChange:   synced,
		OnFatal:    n.end,
		OnShortage: n.noteShortage,
		OnDamage:   func(id ids.Partition, _ error) { synced(id) },
	}
}

// noteShortage tells `ebb status` why the storage engine cannot write, or that it can again.
func (n *incarnation) noteShortage(cause error) {
	const key = "storage cannot write"
	if cause == nil {
		n.notices.Withdraw(key)
		return
	}
	n.notices.Post(key, problem.Notice{Unhealthy: true, Cause: problem.Cause{
		Code:   api.Exhausted,
		What:   fmt.Sprintf("the node at %s cannot write its records: %v", n.cfg.Advertise, cause),
		Remedy: dbguard.Remedy(cause),
	}})
}
