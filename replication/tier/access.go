package tier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// probeEvery is how often a node tries the shared store while that works.
	probeEvery = 30 * time.Second
	// reprobeEvery is how often it does so while the store fails.
	reprobeEvery = 2 * time.Second
	// failureShownFor spans the pause before whatever failed is tried again.
	failureShownFor = 10 * time.Second

	// clientWait is how long a client's request waits for the shared store, for all its
	// partitions together. The reads go on meanwhile, for the client's next try.
	clientWait = 2 * time.Second
	// clientWaitInTrouble takes its place while the store is known to fail.
	clientWaitInTrouble = 50 * time.Millisecond
)

// Access is a node's hold on the cluster's shared store, and its verdict on whether the store works.
type Access struct {
	cfg Config

	mu    sync.Mutex
	where metadata.Store
	store *Store
	// down is why the latest probe failed. Only that stops uploads: any other
	// failure may be one object's, and must not hold up the other partitions.
	down     error
	failure  error
	failedAt time.Time
}

// NewAccess also answers other nodes' checks of a store from now on.
func NewAccess(cfg Config) *Access {
	a := &Access{cfg: cfg}
	checkStore.Handle(cfg.Transport, a.serveCheck)
	return a
}

// open returns the store that the settings name. It takes the lock.
func (a *Access) open() (*Store, error) {
	state := a.cfg.Replicas.State()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.store != nil && a.where == state.Settings.Store {
		return a.store, nil
	}
	store, err := Open(state.Settings.Store, state.ID)
	if err != nil {
		return nil, err
	}
	if a.store != nil {
		a.store.Close()
	}
	store.OnFailure = a.noteFailure
	a.where = state.Settings.Store
	a.store = store
	return store, nil
}

// Close ends the reads that are under way. It takes the lock, and releases it before it waits for them.
func (a *Access) Close() {
	a.mu.Lock()
	store := a.store
	a.mu.Unlock()
	if store != nil {
		store.Close()
	}
}

// Run keeps the verdict on the store fresh until ctx ends.
func (a *Access) Run(ctx context.Context) {
	var probed time.Time
	await.Every(ctx, reprobeEvery, func() {
		if a.cfg.Replicas.State().Settings.Store.URL == "" {
			a.noteProbe(nil)
			return
		}
		store, err := a.open()
		if err != nil {
			a.noteProbe(err)
			return
		}
		if a.Trouble() == nil && time.Since(probed) <= probeEvery {
			return
		}
		probed = time.Now()
		err = probe(ctx, store, "")
		if ctx.Err() == nil {
			a.noteProbe(err)
		}
	})
}

// noteProbe takes the lock.
func (a *Access) noteProbe(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case err != nil && a.down == nil:
		a.cfg.Logger.Warn("the shared store fails; writes and recent reads go on, and nothing local is dropped", "error", err)
	case err == nil && a.down != nil:
		a.cfg.Logger.Info("the shared store works again")
		a.failedAt = time.Time{}
	}
	a.down = err
}

// noteFailure shows a failed request in the status, and has the store probed. It takes the lock.
func (a *Access) noteFailure(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.down == nil && time.Since(a.failedAt) > failureShownFor {
		a.cfg.Logger.Warn("a request to the shared store failed", "error", err)
	}
	a.failure = err
	a.failedAt = time.Now()
}

// Down reports whether the latest probe failed. It takes the lock.
func (a *Access) Down() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.down != nil
}

// Trouble returns why this node cannot use the shared store or a part of it, or nil. It takes the lock.
func (a *Access) Trouble() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.down == nil && time.Since(a.failedAt) < failureShownFor {
		return a.failure
	}
	return a.down
}

// ClientWait is how long a client's request should wait for the shared store. It takes the lock.
func (a *Access) ClientWait() time.Duration {
	if a.Trouble() != nil {
		return clientWaitInTrouble
	}
	return clientWait
}

// Read is Store.Read for a client. It takes the lock, but does not hold it while it reads.
func (a *Access) Read(ctx context.Context, p *metadata.Partition, from ids.Offset, maxBytes int) (logstate.Decided, error) {
	store, err := a.open()
	if err != nil {
		return logstate.Decided{}, a.forClient(ctx, err)
	}
	read, err := store.Read(ctx, p, from, maxBytes)
	return read, a.forClient(ctx, err)
}

// Search is Store.Search for a client. It takes the lock as Read does.
func (a *Access) Search(ctx context.Context, p *metadata.Partition, limit ids.Offset, ms int64, latest bool) (Found, error) {
	store, err := a.open()
	if err != nil {
		return Found{Offset: ids.NoOffset}, a.forClient(ctx, err)
	}
	found, err := store.Search(ctx, p, limit, ms, latest)
	return found, a.forClient(ctx, err)
}

// forClient turns any failure of the shared store into an error that clients retry. It takes the lock.
func (a *Access) forClient(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	// That a caller has given up says nothing against the store. A load that stalls fails by itself.
	if !errors.Is(err, ErrBusy) && ctx.Err() == nil {
		a.noteFailure(err)
	}
	return fmt.Errorf("%w: the shared store: %w", protocol.ErrOffsetNotAvailable, err)
}
