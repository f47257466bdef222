package replication

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/replication/tier"
)

const (
	// settleEvery is how often a leader looks through all of a partition's objects for leftovers.
	settleEvery = time.Hour
	// listExpiredEvery is how often while records expire.
	listExpiredEvery = 10 * time.Minute
	// resettleEvery is how often while it has something to report, which an operator may be putting right.
	resettleEvery = time.Minute
)

// leader describes the partition for tier.Account.
func (m *Manager) leader(a *archiving) tier.Leader {
	// In this order, so that the metadata is at least as new as what the start was raised on.
	bounds, epochs := a.Log().Bounds(), a.Log().Epochs()
	status := a.Status()
	return tier.Leader{
		State: m.set.State(), Partition: status.Partition, Config: status.Config,
		Bounds: bounds, Epochs: epochs, Held: a.tenure.AwaitsStore(),
	}
}

// mustSettle reports whether uploads have to wait for a look at the store.
func (a *archiving) mustSettle(l tier.Leader) bool {
	return l.Held || l.Gap() || l.MayHaveMissed() && a.settled.Partition == nil
}

func (a *archiving) settleIsDue(l tier.Leader) bool {
	if l.Held || l.Partition.Uploaded() > a.settlePast || time.Now().After(a.settleAt) {
		return true
	}
	// What was missing at the last look stays so while nothing changes.
	changed := l.Config != a.settled.Config || l.Partition.Remote != a.settled.Partition.Remote
	return l.Gap() && (changed || !a.settled.Gap()) || l.MayHaveMissed() && l.Config != a.settled.Config
}

// settle squares the log and the metadata with what the store holds, and lets a tenure that waited for that begin.
func (m *Manager) settle(ctx context.Context, store *tier.Store, a *archiving) error {
	a.settling.Lock()
	defer a.settling.Unlock()
	if err := m.unlistVanished(ctx, store, a); err != nil {
		return err
	}
	for {
		if err := m.restore(ctx, store, a); err != nil {
			return err
		}
		l, plan, err := m.account(ctx, store, a)
		if err != nil {
			return err
		}
		switch {
		case len(plan.Relist) > 0:
			err = m.relist(ctx, store, a, l.Partition, plan)
		case plan.Start > 0:
			err = m.archive(ctx, a.tenure, a.ID(), metadata.Archive{Start: plan.Start, Was: l.Partition.Uploaded(), Expiry: true})
		default:
			return m.finishSettling(ctx, store, a, l, plan)
		}
		if err != nil {
			return err
		}
	}
}

// unlistVanished raises the start past objects that expired under metadata which is lost. The tenure would else wait for them for ever.
func (m *Manager) unlistVanished(ctx context.Context, store *tier.Store, a *archiving) error {
	l := m.leader(a)
	recovered := l.State.RecoveredSince(l.Partition, l.Epochs.Last())
	if !l.Held || !recovered {
		return nil
	}
	start, err := store.Vanished(ctx, l.Partition)
	if err != nil || start == 0 {
		return ofStore(err)
	}
	m.cfg.Logger.Warn("the recovered metadata lists objects that have expired since", "partition", l.State.Name(a.ID()), "start", start)
	return m.archive(ctx, a.tenure, a.ID(), metadata.Archive{Start: start, Was: l.Partition.Uploaded(), Expiry: true})
}

// restore holds the log of a tenure that awaits the store against the listed uploads.
func (m *Manager) restore(ctx context.Context, store *tier.Store, a *archiving) error {
	if !a.tenure.AwaitsStore() {
		return nil
	}
	checkpoint, err := store.Checkpoint(ctx, a.Status().Partition)
	if errors.Is(err, tier.ErrLastGone) && m.leader(a).OutlastsListed() {
		return nil
	}
	if err != nil {
		return ofStore(err)
	}
	err = a.tenure.Restore(checkpoint)
	if errors.Is(err, protocol.ErrForkedFromStore) {
		m.shared.aside.note(a, findings{forked: true})
	}
	return err
}

func (m *Manager) account(ctx context.Context, store *tier.Store, a *archiving) (tier.Leader, tier.Plan, error) {
	l := m.leader(a)
	unlisted, err := store.Unlisted(ctx, l.Partition, a.unlisted)
	if err != nil {
		return l, tier.Plan{}, ofStore(err)
	}
	a.unlisted = unlisted
	return l, tier.Account(l, unlisted), nil
}

func (m *Manager) relist(ctx context.Context, store *tier.Store, a *archiving, p *metadata.Partition, plan tier.Plan) error {
	for _, o := range plan.Relist {
		add, err := store.Fold(ctx, p, o)
		if err != nil {
			return ofStore(err)
		}
		if err := m.archive(ctx, a.tenure, p.ID, metadata.Archive{Start: plan.Start, Add: &add, Was: p.Uploaded()}); err != nil {
			return err
		}
		p = a.Status().Partition
		if p.Uploaded() != o.Next {
			break // Another change has come between, so the plan is out of date.
		}
	}
	m.cfg.Logger.Warn("listed uploads again that the metadata had missed",
		"partition", m.set.State().Name(p.ID), "from", plan.Relist[0].From, "to", p.Uploaded())
	return nil
}

func (m *Manager) finishSettling(ctx context.Context, store *tier.Store, a *archiving, l tier.Leader, plan tier.Plan) error {
	a.tenure.Checked()
	found := findings{setAside: plan.SetAside}
	if plan.Missing {
		found.missingFrom, found.missingTo = l.Partition.Uploaded(), l.Bounds.Start
	}
	m.shared.aside.note(a, found)
	a.settled = l
	for _, u := range plan.Delete {
		if err := store.Remove(ctx, a.ID(), u.Name); err != nil {
			return ofStore(err)
		}
	}
	a.swept, a.settleAt, a.settlePast = l.Partition.Remote, time.Now().Add(settleEvery), math.MaxInt64
	if !found.none() {
		a.settleAt = time.Now().Add(resettleEvery)
	}
	if undecided := len(a.unlisted) > len(plan.Delete)+len(plan.SetAside); undecided {
		a.settlePast = l.Partition.Uploaded()
	}
	return nil
}

// removeExpired deletes what has expired since the last time.
func (a *archiving) removeExpired(ctx context.Context, store *tier.Store) error {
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
		a.settleAt, a.listedForExpiry = time.Time{}, time.Now()
	}
	return ofStore(err)
}
