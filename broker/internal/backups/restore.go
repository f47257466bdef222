package backups

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/backup"
)

const (
	// beginFor bounds one try of Begin. The next goes on where that has ended.
	beginFor = 20 * time.Second
	// creators is how many topics are proposed at once.
	creators = 32
	// commitsPerCall keeps a write to the offsets topic as small as a client's.
	commitsPerCall = 5000
)

// Begin implements backup.Target.
func (c Cluster) Begin(ctx context.Context, request backup.Begin) (backup.Begun, error) {
	ctx, cancel := context.WithTimeout(ctx, beginFor)
	defer cancel()
	state, err := c.fresh(ctx)
	if err != nil {
		return backup.Begun{}, err
	}
	plan, err := backup.PlanRestore(state, request, time.Now())
	if err != nil {
		return backup.Begun{}, err
	}
	if err := c.checkStore(ctx, state.Settings.Store, plan.Store); err != nil {
		return backup.Begun{}, err
	}
	for _, command := range plan.Setup {
		if _, err := c.Metadata.Propose(ctx, command); err != nil {
			return backup.Begun{}, err
		}
	}
	if err := c.create(ctx, plan.Creations); err != nil {
		return backup.Begun{}, err
	}
	// The offsets come before the records, so that a consumer which is early does not take its group for a new one.
	return plan.Begun, c.commit(ctx, request.Catalogue, plan.Topics)
}

// checkStore tries a shared store that the restore would set. The cluster gets a folder of its own there.
func (c Cluster) checkStore(ctx context.Context, now, next metadata.Store) error {
	if next == now || next.URL == "" {
		return nil
	}
	if err := c.Replicas.SharedStore().Check(ctx, next); err != nil {
		return metadata.Errorf(metadata.Conflict, "the backup's shared store, %s, does not work for this cluster: %v; mend it, "+
			"set another with `ebb config set remote-store=...`, or do without with -c remote.storage.enable=false", next.URL, err)
	}
	return nil
}

func (c Cluster) create(ctx context.Context, creations []metadata.Command) error {
	for _, err := range c.Controller.Place(ctx, creations, false) {
		if err != nil {
			return err
		}
	}
	var proposals errgroup.Group
	proposals.SetLimit(creators)
	for _, command := range creations {
		proposals.Go(func() error {
			_, err := c.Metadata.Propose(ctx, command)
			return err
		})
	}
	err := proposals.Wait()
	// A proposal of an earlier try may have landed late. The next plan tells that from a topic of somebody else's.
	if refusal, refused := errors.AsType[*metadata.Error](err); refused && refusal.Kind == metadata.Exists {
		return errors.New(refusal.Message)
	}
	return err
}

// commit gives groups their offsets in the new topics. None lies beyond what is restored.
func (c Cluster) commit(ctx context.Context, catalogue backup.Catalogue, topics []ids.Topic) error {
	byCoordinator := map[ids.Partition][]commit{}
	for i, t := range catalogue.Topics {
		for index, log := range t.Logs {
			for _, saved := range log.Commits {
				if _, err := c.Groups.Find(ctx, string(saved.Group)); err != nil {
					return err
				}
				saved.Offset = min(saved.Offset, log.End)
				home := c.Groups.PartitionOf(string(saved.Group))
				byCoordinator[home] = append(byCoordinator[home], commit{ids.Partition{Topic: topics[i], Index: int32(index)}, saved})
			}
		}
	}
	for home, commits := range byCoordinator {
		for some := range slices.Chunk(commits, commitsPerCall) {
			if _, err := askRecommit.Call(ctx, c.Transport, c.Metadata.State().LeaderOf(home), recommit{home, some}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Append implements backup.Target.
func (c Cluster) Append(ctx context.Context, a backup.Append) (ids.Offset, error) {
	leader, exists, err := c.leaderOf(ctx, a.Partition)
	if err != nil {
		return ids.NoOffset, err
	}
	switch t := c.Metadata.State().TopicByID(a.Partition.Topic); {
	case !exists || t == nil:
		return ids.NoOffset, metadata.Errorf(metadata.Conflict, "the topic was deleted while it was being restored")
	case t.Restoring == "":
		return ids.NoOffset, metadata.Errorf(metadata.Conflict, "topic %q is in use, and a restore overwrites nothing", t.Name)
	}
	if err := checkAppend(a); err != nil {
		return ids.NoOffset, metadata.Errorf(metadata.Invalid, "the records cannot be restored: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, leaderFor)
	defer cancel()
	return askAppend.Call(ctx, c.Transport, leader, a)
}

func checkAppend(a backup.Append) error {
	inOrder := 0 <= a.From && a.From <= a.Next && a.Next <= a.End && 0 <= a.Start && a.Start <= a.End
	if !inOrder {
		return errors.New("their offsets do not lie within the log")
	}
	if err := a.Batches.Verify(); err != nil {
		return err
	}
	for b := range a.Batches.All() {
		if b.BaseOffset() < a.From || b.NextOffset() > a.Next {
			return errors.New("a batch lies outside its stretch")
		}
	}
	return nil
}

// Finish implements backup.Target.
func (c Cluster) Finish(ctx context.Context, topics []ids.Topic) error {
	if _, err := c.fresh(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderFor)
	defer cancel()
	_, err := c.Metadata.Propose(ctx, metadata.Command{FinishRestore: &metadata.FinishRestore{Topics: topics}})
	return err
}
