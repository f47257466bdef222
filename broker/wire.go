package broker

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/auth/setup"
	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/httpapi"
	"github.com/ebb/ebb/broker/internal/kafka"
	"github.com/ebb/ebb/broker/internal/leftover"
	"github.com/ebb/ebb/broker/internal/listener"
	"github.com/ebb/ebb/broker/internal/membership"
	"github.com/ebb/ebb/broker/internal/timekeeper"
	"github.com/ebb/ebb/broker/internal/upgrade"
	"github.com/ebb/ebb/drain/transfer"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication"
)

// stockFor is how long a start waits for producer ids. Other clients must not wait for a quorum that has just gone.
const stockFor = 2 * time.Second

// wire builds the parts of a node that has joined its cluster, sets them running, and lets clients in.
func (n *incarnation) wire(port *listener.Port) {
	quorum := n.member.Quorum
	transport := n.member.Transport
	replicas := replication.New(replication.Config{
		Process:   n.process,
		Storage:   n.storage,
		Ledger:    n.ledger,
		Metadata:  quorum,
		Transport: transport,
		Clock:     n.clock,
		Notices:   n.notices,
		Logger:    n.log,
	})
	n.replicas.Store(replicas)
	copier := transfer.NewCopier(replicas, transport)
	groups := coordinator.New(coordinator.Config{
		Node:     n.process.Node,
		Metadata: quorum,
		Replicas: replicas,
		Clock:    n.clock,
		Notices:  n.notices,
		Fail:     n.end,
		Logger:   n.log,
	})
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
		Notices:      n.notices,
		Logger:       n.log,
	})
	logins := n.cfg.Security.logins()
	n.kafka = kafka.New(kafka.Config{
		Node:       n.process.Node,
		DataDir:    n.cfg.DataDir,
		Metadata:   quorum,
		Replicas:   replicas,
		Groups:     groups,
		Reassigner: control,
		Logins:     logins,
		Storage:    n.storage,
		Notices:    n.notices,
		Logger:     n.log,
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
		Metadata:   quorum,
		Controller: control,
		Replicas:   replicas,
		Storage:    n.storage,
		HasClients: func() bool { return len(n.kafka.Clients()) > 0 },
		Notices:    n.notices,
		Logger:     n.log,
	}

	n.launch(clocks.Run, replicas.Run, copier.Run, groups.Run, n.kafka.WatchQuorum, control.Run, leftovers.Run)
	n.launch(func(ctx context.Context) { setup.AwaitDecoyKey(ctx, n.member, n.cfg.forSetup(n.log)) })
	n.launchKafka()

	api := httpapi.New(httpapi.Config{
		Node:       n.process.Node,
		Metadata:   quorum,
		Transport:  transport,
		Controller: control,
		Kafka:      n.kafka,
		Groups:     groups,
		Replicas:   replicas,
		Storage:    n.storage,
		Leftovers:  leftovers,
		Upgrader:   upgrader,
		Pprof:      n.cfg.Pprof,
	})
	port.Open(n.kafka, n.guard(logins, api))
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
	stocked := make(chan struct{})
	n.launch(func(ctx context.Context) {
		n.kafka.StockProducerIDs(ctx)
		close(stocked)
		n.kafka.Run(ctx)
	})
	select {
	case <-stocked:
	case <-time.After(stockFor):
		n.log.Warn("new idempotent producers cannot start here until the quorum answers")
	}
}

// guard puts the HTTP API behind logins, or on an open node behind a check of the name that it is called by.
func (n *incarnation) guard(logins *auth.Logins, api http.Handler) http.Handler {
	if logins == nil {
		private := n.cfg.exposed() == ""
		return auth.Open(private, []string{n.cfg.Listen, n.cfg.Advertise}, api)
	}
	return logins.Guard(n.member.Quorum, n.log, api)
}
