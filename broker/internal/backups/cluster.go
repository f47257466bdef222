// Package backups is a cluster's side of package backup. A Cluster is what any node does for the command line, by asking
// the leaders. A Node answers as a leader, and as the controller it keeps catalogues in the shared store.
package backups

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/replication/backup"
)

// leaderFor bounds one call to a leader. The command line then asks again, and so finds the next.
const leaderFor = 10 * time.Second

// Cluster is a backup.Source and a backup.Target that tries each call once. A refusal is a *metadata.Error.
type Cluster struct {
	Metadata   *quorum.Node
	Transport  *peer.Transport
	Controller *controller.Controller
	Replicas   *replication.Manager
	Groups     *coordinator.Coordinator
}

// fresh returns metadata that the quorum has just vouched for, if its level allows backups.
func (c Cluster) fresh(ctx context.Context) (*metadata.State, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderFor)
	defer cancel()
	if err := c.Metadata.Sync(ctx); err != nil {
		return nil, err
	}
	state := c.Metadata.State()
	return state, state.Allow(release.Backups)
}

// leaderOf is false for a partition that does not exist.
func (c Cluster) leaderOf(ctx context.Context, id ids.Partition) (_ ids.Node, exists bool, err error) {
	state := c.Metadata.State()
	if state.LeaderOf(id) == ids.NoNode || !state.Level.Has(release.Backups) {
		state, err = c.fresh(ctx)
		if err != nil {
			return ids.NoNode, false, err
		}
	}
	_, p := state.Partition(id)
	switch {
	case p == nil:
		return ids.NoNode, false, nil
	case p.Leader == ids.NoNode:
		return ids.NoNode, true, leaderless(state, id)
	}
	return p.Leader, true, nil
}

func leaderless(state *metadata.State, id ids.Partition) error {
	return fmt.Errorf("%s has no leader", state.Name(id))
}

// Read implements backup.Source.
func (c Cluster) Read(ctx context.Context, r backup.Read) (backup.Excerpt, error) {
	leader, exists, err := c.leaderOf(ctx, r.Partition)
	switch {
	case err != nil:
		return backup.Excerpt{}, err
	case !exists:
		return backup.Excerpt{Deleted: true}, nil
	case r.From < 0 || r.From >= r.End || r.MaxBytes < 1:
		return backup.Excerpt{}, metadata.Errorf(metadata.Invalid, "cannot read %d bytes of [%d, %d)", r.MaxBytes, r.From, r.End)
	}
	ctx, cancel := context.WithTimeout(ctx, leaderFor)
	defer cancel()
	return askRead.Call(ctx, c.Transport, leader, r)
}

// byLeader sorts the partitions of some topics by who leads them. A nil topic has none.
func byLeader(state *metadata.State, topics ...*metadata.Topic) (map[ids.Node][]ids.Partition, error) {
	led := map[ids.Node][]ids.Partition{}
	for _, t := range topics {
		if t == nil {
			continue
		}
		for _, p := range t.Partitions {
			if p.Leader == ids.NoNode {
				return nil, leaderless(state, p.ID)
			}
			led[p.Leader] = append(led[p.Leader], p.ID)
		}
	}
	return led, nil
}

// askAll puts a question to each of some nodes at once, and joins their lists. It waits for all, even after an error.
func askAll[Q, A any](ctx context.Context, t *peer.Transport, method peer.Method[Q, []A], questions map[ids.Node]Q) ([]A, error) {
	var calls errgroup.Group
	var mu sync.Mutex
	var all []A
	for node, question := range questions {
		calls.Go(func() error {
			answer, err := method.Call(ctx, t, node, question)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, answer...)
			return err
		})
	}
	err := calls.Wait()
	return all, err
}
