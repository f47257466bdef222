package broker

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/auth/setup"
	"github.com/ebb/ebb/broker/internal/backups"
	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/httpapi"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/broker/internal/timekeeper"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/broker/internal/upgrade"
	"github.com/ebb/ebb/drain/transfer"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication"
)

// quorumFor is how long a start waits for each of its last proposals. Clients must not wait for a quorum that has just gone.
const quorumFor = 2 * time.Second

// wire builds the parts of a node that has joined its cluster, sets them running, and lets clients in.
func (n *incarnation) wire() {
	quorum := n.member.Quorum
	transport := n.member.Transport
	handed, err := forward.Recall(n.fs, n.cfg.DataDir)
	if err != nil {
		n.log.Warn("cannot read what this node handed over before it stopped; clients that come for that are refused", "error", err)
	}
	replicas := replication.New(replication.Config{
		Process:   n.process,
		Storage:   n.storage,
		Ledger:    n.ledger,
		Handed:    handed,
		Metadata:  quorum,
		Transport: transport,
		Clock:     n.clock,
		Notices:   n.notices,
		Logger:    n.log,
	})
	n.replicas.Store(replicas)
	copier := transfer.NewCopier(replicas, transport)
	// The controller and the groups' coordinator call this one, which calls them.
	var txns *transactions.Coordinator
	control := controller.New(controller.Config{
		Process:      n.process,
		Metadata:     quorum,
		Transport:    transport,
		Storage:      n.storage,
		Ledger:       n.ledger,
		Replicas:     replicas,
		Copier:       copier,
		P99:          func() time.Duration { return n.kafka.ProduceP99() },
		StoreTrouble: replicas.SharedStore().Trouble,
		Oldest:       func() heartbeat.Transaction { return txns.Oldest() },
		Notices:      n.notices,
		Logger:       n.log,
	})
	groups := coordinator.New(coordinator.Config{
		Node:     n.process.Node,
		Metadata: placing{Node: quorum, controller: control},
		Replicas: replicas,
		Clock:    n.clock,
		Notices:  n.notices,
		Admit: func(ctx context.Context, req txn.Admit) (record.Serial, *kerr.Error) {
			return txns.AdmitOffsets(ctx, req)
		},
		Fail:   n.end,
		Logger: n.log,
	})
	txns = transactions.New(transactions.Config{
		Node:      n.process.Node,
		Metadata:  placing{Node: quorum, controller: control},
		Transport: transport,
		Replicas:  replicas,
		Groups:    groups,
		Clock:     n.clock,
		Notices:   n.notices,
		Fail:      n.end,
		Logger:    n.log,
	})
	forBackups := backups.Cluster{Metadata: quorum, Transport: transport, Controller: control, Replicas: replicas, Groups: groups}
	cataloguer := backups.NewNode(forBackups, backups.Local{Node: n.process.Node, Transactions: txns, Notices: n.notices})
	forwarder := forward.New(forward.Config{Node: n.process.Node, Metadata: quorum, Transport: transport, HandedOver: replicas.HandedOver})
	n.atEnd(forwarder.Close)
	logins := n.cfg.logins()
	n.kafka = kafka.New(kafka.Config{
		Node:         n.process.Node,
		DataDir:      n.cfg.DataDir,
		Metadata:     quorum,
		Replicas:     replicas,
		Groups:       groups,
		Transactions: txns,
		Forwarder:    forwarder,
		Reassigner:   control,
		Placer:       control,
		Logins:       logins,
		Trail:        n.trail,
		Storage:      n.storage,
		Notices:      n.notices,
		Logger:       n.log,
	})
	leftovers := &leftover.Keeper{
		Node:     n.process.Node,
		FS:       n.fs,
		DataDir:  n.cfg.DataDir,
		Storage:  n.storage,
		Replicas: replicas,
		Notices:  n.notices,
	}
	clocks := &timekeeper.Keeper{
		Node:      n.process.Node,
		FS:        n.fs,
		DataDir:   n.cfg.DataDir,
		Clock:     n.clock,
		Metadata:  quorum,
		Transport: transport,
		Notices:   n.notices,
		Logger:    n.log,
	}
	upgrader := upgrade.New(upgrade.Config{
		Self:      metadata.Install{Process: n.process, Release: n.cfg.release},
		Metadata:  quorum,
		Transport: transport,
		Logger:    n.log,
	})
	n.stopper = &membership.Stopper{
		Process:    n.process,
		Drain:      n.cfg.DrainOnStop,
		Transport:  transport,
		Metadata:   quorum,
		Controller: control,
		Replicas:   replicas,
		Storage:    n.storage,
		Clients:    n.kafka,
		Notices:    n.notices,
		Logger:     n.log,
	}

	n.launch(clocks.Run, replicas.Run, copier.Run, groups.Run, txns.Run, n.kafka.WatchQuorum, control.Run, leftovers.Run, cataloguer.Run)
	n.launch(func(ctx context.Context) { setup.AwaitDecoyKey(ctx, n.member, n.cfg.forSetup(n.trail, n.log)) })
	forwarder.Serve(n.kafka.Forwarded())
	n.launchKafka()

	api := httpapi.New(httpapi.Config{
		Node:         n.process.Node,
		Metadata:     quorum,
		Transport:    transport,
		Controller:   control,
		Kafka:        n.kafka,
		Groups:       groups,
		Transactions: txns,
		Replicas:     replicas,
		Storage:      n.storage,
		Leftovers:    leftovers,
		Upgrader:     upgrader,
		Trail:        n.trail,
		Backups:      forBackups,
		Inspector:    n.inspector,
		Pprof:        n.cfg.Pprof,
	})
	n.port.Open(n.kafka, n.guard(logins, api))
	n.advertise()
}

// launch gives each loop a goroutine for the incarnation's life, and has tearDown wait for them.
func (n *incarnation) launch(loops ...func(context.Context)) {
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(n.life) })
	}
	n.atEnd(running.Wait)
}

// launchKafka returns once the Kafka server has producer ids to give out, or has waited too long for them.
func (n *incarnation) launchKafka() {
	n.launch(n.kafka.Run)
	if !n.launchAndWait(n.kafka.StockProducerIDs) {
		n.log.Warn("new idempotent producers cannot start here until the quorum answers")
	}
}

// advertise returns once the metadata shows this node to clients, or has been waited for too long.
func (n *incarnation) advertise() {
	announce := func(ctx context.Context) {
		n.member.SayListeners(ctx, n.cfg.advertisedListeners())
		n.member.SayReady(ctx)
	}
	if !n.member.Quorum.State().Level.Has(release.Listeners) && len(n.cfg.Listeners) > 0 {
		n.launch(func(ctx context.Context) { n.afterFinish(ctx, announce) })
		return
	}
	if !n.launchAndWait(announce) {
		n.log.Warn("clients are not told of this node until the quorum answers")
	}
}

// launchAndWait launches a task that needs the quorum, and reports whether it was done in time. If not, it goes on.
func (n *incarnation) launchAndWait(task func(context.Context)) bool {
	done := make(chan struct{})
	n.launch(func(ctx context.Context) {
		task(ctx)
		close(done)
	})
	select {
	case <-done:
		return true
	case <-time.After(quorumFor):
		return false
	}
}
