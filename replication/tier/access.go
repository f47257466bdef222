package replication

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/replication/tier"
)

const (
	// A node tries the shared store at one period while that works, and at the other while it does not.
	probeEvery, reprobeEvery = 30 * time.Second, 2 * time.Second
	// probeFor bounds one try.
	probeFor = 5 * time.Second
	// checkFor bounds the tries of all nodes together. A client waits 10 s for the verdict.
	checkFor = 7 * time.Second
	// The controller looks for what deleted topics have left so often.
	sweepTopicsEvery = 10 * time.Minute
	// failureShownFor spans the pause before whatever failed is tried again.
	failureShownFor = 10 * time.Second
)

// shared is a node's hold on the cluster's shared store.
type shared struct {
	mu    sync.Mutex
	where metadata.Store
	store *tier.Store
	// down is why the latest probe failed. Only that stops uploads: any other
	// failure may be one object's, and must not hold up the other partitions.
	down     error
	failure  error
	failedAt time.Time

	aside aside
}

func (m *Manager) sharedStore() (*tier.Store, error) {
	state, s := m.set.State(), &m.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store != nil && s.where == state.Settings.Store {
		return s.store, nil
	}
	store, err := tier.Open(state.Settings.Store, state.ID)
	if err != nil {
		return nil, err
	}
	if s.store != nil {
		s.store.Close()
	}
	store.OnFailure = m.noteFailure
	s.where, s.store = state.Settings.Store, store
	return store, nil
}

var errStoreSlow = fmt.Errorf("no answer within %v", probeFor)

func (m *Manager) noteProbe(err error) {
	s := &m.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.down == nil {
		m.cfg.Logger.Warn("the shared store fails; writes and recent reads go on, and nothing local is dropped", "error", err)
	} else if err == nil && s.down != nil {
		m.cfg.Logger.Info("the shared store works again")
		s.failedAt = time.Time{}
	}
	s.down = err
}

// noteFailure shows a failed request in the status, and has the store probed.
func (m *Manager) noteFailure(err error) {
	s := &m.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down == nil && time.Since(s.failedAt) > failureShownFor {
		m.cfg.Logger.Warn("a request to the shared store failed", "error", err)
	}
	s.failure, s.failedAt = err, time.Now()
}

func (m *Manager) storeDown() bool {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	return m.shared.down != nil
}

// StoreTrouble returns why this node cannot use the shared store or a part of it, or nil.
func (m *Manager) StoreTrouble() error {
	s := &m.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down == nil && time.Since(s.failedAt) < failureShownFor {
		return s.failure
	}
	return s.down
}

// tendStore keeps the verdict on the store fresh.
func (m *Manager) tendStore(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { m.tendFolders(ctx) })
	var probed time.Time
	every(ctx, reprobeEvery, func() {
		if m.set.State().Settings.Store.URL == "" {
			m.noteProbe(nil)
			return
		}
		store, err := m.sharedStore()
		if err != nil {
			m.noteProbe(err)
			return
		}
		if m.StoreTrouble() != nil || time.Since(probed) > probeEvery {
			probed, err = time.Now(), probe(ctx, store, "")
			if ctx.Err() == nil {
				m.noteProbe(err)
			}
		}
	})
	wg.Wait()
	m.shared.mu.Lock()
	store := m.shared.store
	m.shared.mu.Unlock()
	if store != nil {
		store.Close()
	}
}

// tendFolders has the controller remove deleted topics from the store, and name the folders that no partition owns.
func (m *Manager) tendFolders(ctx context.Context) {
	var swept time.Time
	var sweptFor string
	every(ctx, reprobeEvery, func() {
		state := m.set.State()
		if state.Settings.Store.URL == "" || m.cfg.Metadata.Leader() != m.cfg.Process.Node {
			swept = time.Time{}
			m.shared.aside.noteOrphans(nil)
			return
		}
		occasion := fmt.Sprint(state.Settings.Store, state.Deleted[max(len(state.Deleted)-1, 0):])
		if m.storeDown() || occasion == sweptFor && time.Since(swept) < sweepTopicsEvery {
			return
		}
		if err := m.sweepFolders(ctx, state); err == nil {
			swept, sweptFor = time.Now(), occasion
		} else if ctx.Err() == nil {
			m.noteFailure(err)
		}
	})
}

func (m *Manager) sweepFolders(ctx context.Context, state *metadata.State) error {
	store, err := m.sharedStore()
	if err != nil {
		return err
	}
	if err := store.SweepTopics(ctx, state.Deleted, m.cfg.Clock.Reached); err != nil {
		return err
	}
	orphans, err := store.Orphans(ctx, tier.Tended(state))
	if err == nil {
		m.shared.aside.noteOrphans(orphans)
	}
	return err
}

// probe writes, reads and deletes an object, and reads another node's if there is one.
func probe(ctx context.Context, store *tier.Store, others string) error {
	ctx, cancel := context.WithTimeout(ctx, probeFor)
	defer cancel()
	return orSilence(ctx, tryStore(ctx, store, others))
}

// orSilence says of a failure that came with the end of ctx that the store gave no answer.
func orSilence(ctx context.Context, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return errStoreSlow
	}
	return err
}

func tryStore(ctx context.Context, store *tier.Store, others string) error {
	if err := store.Recognize(ctx); err != nil {
		return err
	}
	return store.Probe(ctx, func(own string) error {
		err := store.Find(ctx, own)
		if err == nil && others != "" {
			if err = store.Find(ctx, others); err != nil {
				return fmt.Errorf("does not see what another node has written: %w", err)
			}
		}
		return err
	})
}

type storeCheck struct {
	Store metadata.Store `json:"store"`
	Probe string         `json:"probe"`
}

const checkStore peer.Method[storeCheck, struct{}] = "check-store"

// withStore gives do a store and so much time.
func (m *Manager) withStore(ctx context.Context, limit time.Duration, where metadata.Store, do func(context.Context, *tier.Store) error) error {
	store, err := tier.Open(where, m.set.State().ID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer store.Close()
	return orSilence(ctx, do(ctx, store))
}

func (m *Manager) serveCheck(ctx context.Context, c storeCheck) (struct{}, error) {
	return struct{}{}, m.withStore(ctx, probeFor, c.Store, func(ctx context.Context, store *tier.Store) error {
		return probe(ctx, store, c.Probe)
	})
}

// CheckStore has every node that is up write to a store and read from it, and
// shows that it is the same store for all. While topics use a store, a new
// endpoint must lead to that one.
func (m *Manager) CheckStore(ctx context.Context, where metadata.Store) error {
	err := m.withStore(ctx, checkFor, where, func(ctx context.Context, store *tier.Store) error {
		if m.set.State().StoreUser() == nil {
			if err := store.Mark(ctx); err != nil {
				return err
			}
		}
		return store.Probe(ctx, func(name string) error {
			var checks errgroup.Group
			for _, n := range m.set.State().Nodes {
				if n.Up {
					checks.Go(func() error {
						_, err := checkStore.Call(ctx, m.cfg.Transport, n.ID, storeCheck{where, name})
						return blame(n.ID, err)
					})
				}
			}
			return checks.Wait()
		})
	})
	return blame(m.cfg.Process.Node, err)
}

// blame names a node in an error that names none yet.
func blame(node ids.Node, err error) error {
	if _, named := errors.AsType[*peer.RemoteError](err); err != nil && !named {
		return &peer.RemoteError{Node: node, Message: err.Error()}
	}
	return err
}
