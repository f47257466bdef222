package tier

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// settleEvery is how often a leader looks through all of a partition's objects for leftovers.
	settleEvery = time.Hour
	// listExpiredEvery is how often it does so while records expire.
	listExpiredEvery = 10 * time.Minute
	// resettleEvery is how often it does so while it has something to report, which an operator may be putting right.
	resettleEvery = time.Minute
)

// leader describes the partition for Account.
func (a *archiving) leader() Leader {
	// The log is read first, so that the metadata is at least as new as what its start was raised on.
	bounds, epochs := a.log.Bounds(), a.log.Epochs()
	status := a.Status()
	return Leader{
		State: a.archiver.cfg.Replicas.State(), Partition: status.Partition, Config: status.Config,
		Bounds: bounds, Epochs: epochs, Held: a.tenure.AwaitsStore(),
	}
}

// mustSettle reports whether uploads have to wait for a look at the store.
func (a *archiving) mustSettle() bool {
	l := a.leader()
	neverSettled := a.settled.Partition == nil
	return l.Held || l.Gap() || (l.MayHaveMissed() && neverSettled)
}

func (a *archiving) settleIsDue() bool {
	l := a.leader()
	if l.Held || l.Partition.Uploaded() > a.settlePast || time.Now().After(a.settleAt) {
		return true
	}
	// What was missing at the last look stays so while nothing changes.
	reconfigured := l.Config != a.settled.Config
	relisted := l.Partition.Remote != a.settled.Partition.Remote
	gapIsNews := l.Gap() && (reconfigured || relisted || !a.settled.Gap())
	mayFindMissed := l.MayHaveMissed() && reconfigured
	return gapIsNews || mayFindMissed
}

// settle squares the log and the metadata with what the store holds, and lets a tenure that waited for that begin.
// It takes the lock.
func (a *archiving) settle(ctx context.Context, store *Store) error {
	a.settling.Lock()
	defer a.settling.Unlock()
	if err := a.unlistVanished(ctx, store); err != nil {
		return err
	}
	for {
		if err := a.restore(ctx, store); err != nil {
			return err
		}
		l, plan, err := a.account(ctx, store)
		if err != nil {
			return err
		}
		switch {
		case len(plan.Relist) > 0:
			err = a.relist(ctx, store, l.Partition, plan)
		case plan.Start > 0:
			err = a.commit(ctx, metadata.Archive{Start: plan.Start, Was: l.Partition.Uploaded(), Expiry: true})
		default:
			return a.finishSettling(ctx, store, l, plan)
		}
		if err != nil {
			return err
		}
	}
}

// unlistVanished raises the start past objects that expired under metadata which is lost. The tenure would else wait for them for ever.
func (a *archiving) unlistVanished(ctx context.Context, store *Store) error {
	l := a.leader()
	recovered := l.State.RecoveredSince(l.Partition, l.Epochs.Last())
	if !l.Held || !recovered {
		return nil
	}
	start, err := store.Vanished(ctx, l.Partition)
	if err != nil || start == 0 {
		return ofStore(err)
	}
	a.archiver.cfg.Logger.Warn("the recovered metadata lists objects that have expired since",
		"partition", l.State.Name(a.ID()), "start", start)
	return a.commit(ctx, metadata.Archive{Start: start, Was: l.Partition.Uploaded(), Expiry: true})
}

// restore holds the log of a tenure that awaits the store against the listed uploads.
func (a *archiving) restore(ctx context.Context, store *Store) error {
	if !a.tenure.AwaitsStore() {
		return nil
	}
	checkpoint, err := store.Checkpoint(ctx, a.Status().Partition)
	if errors.Is(err, ErrLastGone) && a.leader().OutlastsListed() {
		return nil
	}
	if err != nil {
		return ofStore(err)
	}
	err = a.tenure.Restore(checkpoint)
	if errors.Is(err, protocol.ErrForkedFromStore) {
		a.archiver.aside.note(a, findings{forked: true})
	}
	return err
}

// account needs the lock.
func (a *archiving) account(ctx context.Context, store *Store) (Leader, Plan, error) {
	l := a.leader()
	unlisted, err := store.Unlisted(ctx, l.Partition, a.unlisted)
	if err != nil {
		return l, Plan{}, ofStore(err)
	}
	a.unlisted = unlisted
	return l, Account(l, unlisted), nil
}

func (a *archiving) relist(ctx context.Context, store *Store, p *metadata.Partition, plan Plan) error {
	for _, o := range plan.Relist {
		add, err := store.Fold(ctx, p, o)
		if err != nil {
			return ofStore(err)
		}
		if err := a.commit(ctx, metadata.Archive{Start: plan.Start, Add: &add, Was: p.Uploaded()}); err != nil {
			return err
		}
		p = a.Status().Partition
		if p.Uploaded() != o.Next {
			break // Another change has come between, so the plan is out of date.
		}
	}
	a.archiver.cfg.Logger.Warn("listed uploads again that the metadata had missed",
		"partition", a.archiver.cfg.Replicas.State().Name(p.ID), "from", plan.Relist[0].From, "to", p.Uploaded())
	return nil
}

// finishSettling needs the lock.
func (a *archiving) finishSettling(ctx context.Context, store *Store, l Leader, plan Plan) error {
	a.tenure.Checked()
	found := findings{setAside: plan.SetAside}
	if plan.Missing {
		found.missingFrom, found.missingTo = l.Partition.Uploaded(), l.Bounds.Start
	}
	a.archiver.aside.note(a, found)
	a.settled = l
	for _, u := range plan.Delete {
		if err := store.Remove(ctx, a.ID(), u.Name); err != nil {
			return ofStore(err)
		}
	}
	a.swept = l.Partition.Remote
	a.settleAt = time.Now().Add(settleEvery)
	a.settlePast = math.MaxInt64
	if !found.none() {
		a.settleAt = time.Now().Add(resettleEvery)
	}
	if undecided := len(a.unlisted) > len(plan.Delete)+len(plan.SetAside); undecided {
		a.settlePast = l.Partition.Uploaded()
	}
	return nil
}

// removeExpired deletes what has expired since the last time.
func (a *archiving) removeExpired(ctx context.Context, store *Store) error {
	now := a.Status().Partition.Remote
	if now == nil {
		return nil
	}
	// Nothing was uploaded at the last look, if there is no list from then.
	before := cmp.Or(a.swept, &metadata.Remote{})
	a.swept = now
	if now.Start <= before.Start {
		return nil
	}
	err := store.RemoveExpired(ctx, a.ID(), before, now.Start)
	// Only a listing finds the objects that came and went meanwhile, and an earlier leader's that landed late.
	cameAndWent := now.Start > (&metadata.Partition{Remote: before}).Uploaded()
	if err != nil || cameAndWent || time.Since(a.listedForExpiry) > listExpiredEvery {
		a.settleAt = time.Time{}
		a.listedForExpiry = time.Now()
	}
	return ofStore(err)
}
