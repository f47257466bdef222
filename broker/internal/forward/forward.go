// Package forward carries a client's request from a node that has handed a partition over to the node that leads it,
// and the answer back. It knows nothing of what requests mean. Their order is for its callers to keep, who send one at a time.
package forward

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// maxTrip bounds the wait for an answer. It is the time after which most clients give a request up themselves.
const maxTrip = 30 * time.Second

// Why Send has no answer. Only with ErrUnknownOutcome may the request have been served.
var (
	ErrStays          = errors.New("the request is not to be forwarded")
	ErrNoLeader       = errors.New("no leader took the request")
	ErrUnknownOutcome = errors.New("the leader did not answer")

	errTurnedAway = errors.New("nothing of the request was done")
)

// Kind says which handler serves a request. Its numbers travel between nodes.
type Kind uint8

// The kinds.
const (
	Produce     Kind = 1
	Group       Kind = 2
	Transaction Kind = 3
)

func (k Kind) String() string {
	return [...]string{Produce: "produce", Group: "group", Transaction: "transaction"}[k]
}

// Handler serves a forwarded request. It returns nil to turn it away, and must then have done nothing of it.
type Handler func(ctx context.Context, request []byte) (answer []byte, err error)

// Metadata is this node's copy of the metadata.
type Metadata interface {
	State() *metadata.State
	Changed() <-chan struct{}
}

// Config is what a Forwarder works with.
type Config struct {
	Node      ids.Node
	Metadata  Metadata
	Transport *peer.Transport
	// HandedOver says when this node handed a partition over, if it has.
	HandedOver func(ids.Partition) (time.Time, bool)
}

// Forwarder is one node's end of all forwarding. It is safe for concurrent use, and a method says if it takes the lock.
type Forwarder struct {
	cfg  Config
	sent *prometheus.CounterVec
	// memory has a unit for each byte of the requests that are being served for other nodes.
	memory *semaphore.Weighted

	// open ends at Close, and running then has the links.
	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	links map[ids.Node]*link
	// serving counts the requests of other nodes that are unanswered, and lastServed is when one last came or was answered.
	serving    int
	lastServed time.Time
}

// New returns a forwarder that sends at once, and serves once Serve is called. It must be closed.
func New(cfg Config) *Forwarder {
	help := "Requests that this node has passed on to a partition's new leader."
	f := &Forwarder{
		cfg:    cfg,
		sent:   prometheus.NewCounterVec(prometheus.CounterOpts{Name: "ebb_forwarded_total", Help: help}, []string{"kind"}),
		memory: semaphore.NewWeighted(maxServedBytes),
		links:  map[ids.Node]*link{},
	}
	f.open, f.close = context.WithCancel(context.Background())
	return f
}

// Instrument shows what is forwarded in the metrics.
func (f *Forwarder) Instrument(registry prometheus.Registerer) {
	for _, kind := range []Kind{Produce, Group, Transaction} {
		f.sent.WithLabelValues(kind.String()) // The series then begins at 0.
	}
	registry.MustRegister(f.sent)
}

// Close ends every wait for an answer, and sends no more. It may be called again. It takes the lock.
func (f *Forwarder) Close() {
	f.mu.Lock()
	f.close()
	f.mu.Unlock()
	f.running.Wait()
}

// Since returns when a partition was handed over, if Send would forward a request for it now.
func (f *Forwarder) Since(id ids.Partition) (time.Time, bool) {
	at, handedOver := f.cfg.HandedOver(id)
	trip := Trip{Self: f.cfg.Node, Partition: id}
	step, _ := trip.Next(f.cfg.Metadata.State(), handedOver)
	return at, step == Send
}

// Send returns the answer of a partition's leader to a request. It looks for a leader that takes
// the request until patience has passed, and waits for the answer until ctx ends.
func (f *Forwarder) Send(ctx context.Context, patience time.Duration, id ids.Partition, kind Kind, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTrip)
	defer cancel()
	seeking, stopSeeking := context.WithTimeout(ctx, patience)
	defer stopSeeking()

	trip := Trip{Self: f.cfg.Node, Partition: id}
	for {
		changed := f.cfg.Metadata.Changed()
		_, handedOver := f.cfg.HandedOver(id)
		step, leader := trip.Next(f.cfg.Metadata.State(), handedOver)
		switch step {
		case Stay:
			return nil, ErrStays
		case Over:
			return nil, ErrUnknownOutcome
		case Wait:
			select {
			case <-changed:
			case <-seeking.Done():
				return nil, ErrNoLeader
			}
		case Send:
			answer, err := f.call(ctx, seeking, leader, kind, request)
			if err == nil {
				return answer, nil
			}
			if errors.Is(err, errTurnedAway) {
				trip.TurnedAway()
			}
		}
	}
}
