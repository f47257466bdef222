package tier

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	// probeFor bounds one try of a store.
	probeFor = 5 * time.Second
	// checkFor bounds the tries of all nodes together. A client waits 10 s for the verdict.
	checkFor = 7 * time.Second

	checkStore peer.Method[storeCheck, struct{}] = "check-store"
)

var errStoreSlow = fmt.Errorf("no answer within %v", probeFor)

// storeCheck asks a node to try a store, and to find the asker's probe in it.
type storeCheck struct {
	Store metadata.Store `json:"store"`
	Probe string         `json:"probe"`
}

// probe writes, reads and deletes an object. It also reads another node's probe, if it is given the name of one.
func probe(ctx context.Context, store *Store, others string) error {
	ctx, cancel := context.WithTimeout(ctx, probeFor)
	defer cancel()
	if err := store.Recognize(ctx); err != nil {
		return orSilence(ctx, err)
	}
	err := store.Probe(ctx, func(own string) error {
		if err := store.Find(ctx, own); err != nil || others == "" {
			return err
		}
		if err := store.Find(ctx, others); err != nil {
			return fmt.Errorf("does not see what another node has written: %w", err)
		}
		return nil
	})
	return orSilence(ctx, err)
}

// orSilence replaces a failure that came with the end of ctx by one which says that the store gave no answer.
func orSilence(ctx context.Context, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return errStoreSlow
	}
	return err
}

// Check has every node that is up write to a store and read from it, and
// shows that it is the same store for all. While topics use a store, a new
// endpoint must lead to that one. Check takes no lock.
func (a *Access) Check(ctx context.Context, where metadata.Store) error {
	ctx, cancel := context.WithTimeout(ctx, checkFor)
	defer cancel()
	err := a.checkEverywhere(ctx, where)
	return blame(a.cfg.Node, orSilence(ctx, err))
}

// checkEverywhere takes no lock.
func (a *Access) checkEverywhere(ctx context.Context, where metadata.Store) error {
	state := a.cfg.Replicas.State()
	store, err := Open(where, state.ID)
	if err != nil {
		return err
	}
	defer store.Close()
	if state.StoreUser() == nil {
		if err := store.Mark(ctx); err != nil {
			return err
		}
	}
	return store.Probe(ctx, func(name string) error {
		var checks errgroup.Group
		for _, n := range a.cfg.Replicas.State().Nodes {
			if n.Up {
				checks.Go(func() error {
					_, err := checkStore.Call(ctx, a.cfg.Transport, n.ID, storeCheck{where, name})
					return blame(n.ID, err)
				})
			}
		}
		return checks.Wait()
	})
}

// serveCheck takes no lock.
func (a *Access) serveCheck(ctx context.Context, c storeCheck) (struct{}, error) {
	store, err := Open(c.Store, a.cfg.Replicas.State().ID)
	if err != nil {
		return struct{}{}, err
	}
	defer store.Close()
	return struct{}{}, probe(ctx, store, c.Probe)
}

// blame names a node in an error that names none yet.
func blame(node ids.Node, err error) error {
	if _, named := errors.AsType[*peer.RemoteError](err); err != nil && !named {
		return &peer.RemoteError{Node: node, Message: err.Error()}
	}
	return err
}
