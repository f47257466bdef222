package replication

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// reconsider is how often a request that waits for a confirmation looks again without news.
	reconsider = 10 * time.Millisecond

	askWitness peer.Method[protocol.Question, protocol.Testimony] = "witness"
)

// lease puts the questions whose answers confirm this node's leaderships. See protocol.LeaseFor.
type lease struct {
	cfg     Config
	set     *protocol.Set
	catchUp func() *metadata.State
	sources sources
}

// newLease also answers the questions of other nodes from now on.
func newLease(cfg Config, set *protocol.Set, catchUp func() *metadata.State) *lease {
	askWitness.Handle(cfg.Transport, func(_ context.Context, q protocol.Question) (protocol.Testimony, error) {
		return set.Testify(q), nil
	})
	return &lease{
		cfg:     cfg,
		set:     set,
		catchUp: catchUp,
		sources: sources{byNode: map[ids.Node]*source{}, news: make(chan struct{})},
	}
}

// confirm returns nil once the tenure may answer a request that came at a moment. Any error is an ErrNotLeader.
func (l *lease) confirm(ctx context.Context, tenure *protocol.Tenure, since time.Time) error {
	l.sources.use()
	if _, err := tenure.Confirm(since); err == nil {
		return nil
	}
	for {
		news := l.sources.nextNews()
		missing, err := tenure.Confirm(since)
		worthWaiting := errors.Is(err, protocol.ErrTakingOver)
		if errors.Is(err, protocol.ErrUnconfirmed) {
			worthWaiting = l.sources.demand(since, missing)
		}
		if !worthWaiting {
			return err
		}
		select {
		case <-news:
		case <-time.After(reconsider):
		case <-ctx.Done():
			return protocol.ErrUnconfirmed
		}
	}
}

// awaitQuorum reports whether the quorum's word covers a request that came at a moment. It waits only until that is late.
func (l *lease) awaitQuorum(ctx context.Context, since time.Time, term time.Duration) bool {
	l.sources.use()
	for !l.set.Vouched(since, term) {
		news := l.sources.nextNews()
		l.sources.demand(since, nil)
		if l.sources.quorumIsLate() {
			return false
		}
		select {
		case <-news:
		case <-time.After(reconsider):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// question puts one question at a time to a source, whenever one is due.
func (l *lease) question(ctx context.Context, n ids.Node) {
	due := l.sources.due(n)
	for {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		asked := l.sources.asking(n)
		answered := l.ask(ctx, n, asked)
		if answered {
			l.sources.answered(n)
			l.sources.announce()
			l.tellOfQuorum()
		}
	}
}

func (l *lease) ask(ctx context.Context, n ids.Node, asked time.Time) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if n == theQuorum {
		if err := l.cfg.Metadata.Sync(ctx); err != nil {
			return false
		}
		l.catchUp()
		l.set.Vouch(asked)
		return true
	}
	testimony, err := askWitness.Call(ctx, l.cfg.Transport, n, l.set.Question(n))
	if err != nil {
		return l.askLevel1(n, err)
	}
	l.set.Witnessed(n, asked, testimony)
	return true
}

// tellOfQuorum tells the replicas whether the quorum is there, and who leads it. For the first
// it goes by answers, since a learner goes on believing in a leader that has died.
func (l *lease) tellOfQuorum() {
	l.set.SetQuorum(l.sources.quorumAnswers())
	l.set.SetController(l.cfg.Metadata.Leader())
}

// renewForHandovers gets news of the quorum for the handovers that wait for it.
func (l *lease) renewForHandovers() {
	wanted := l.set.WantsQuorum()
	if wanted {
		l.sources.use()
		l.sources.renew()
	}
}
