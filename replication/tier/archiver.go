package tier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// uploaders is how many objects a node holds in memory and sends at once.
	uploaders = 2
	// uploadEvery is the rest after a round in which nothing was due.
	uploadEvery = 250 * time.Millisecond
	// expireEvery is how often retention looks at a partition's objects.
	expireEvery = 2 * time.Second
	// reportEvery is how often the notices are brought up to date.
	reportEvery = 2 * time.Second
	// sweepTopicsEvery is how often the controller looks for what deleted topics have left.
	sweepTopicsEvery = 10 * time.Minute
	// commitFor bounds one proposal. What it was for is proposed again afterwards.
	commitFor = 2 * time.Second
)

// Archiver keeps the shared store up with the partitions that this node leads.
type Archiver struct {
	cfg    Config
	access *Access
	pace   *rate.Limiter
	aside  aside
	// These belong to the goroutine that uploads.
	led    map[*protocol.Tenure]*archiving
	rounds protocol.Rounds
}

// NewArchiver returns an archiver that works while Run runs.
func NewArchiver(cfg Config, access *Access) *Archiver {
	return &Archiver{
		cfg:    cfg,
		access: access,
		pace:   rate.NewLimiter(rate.Inf, objectBytes),
		aside:  aside{found: map[*archiving]findings{}},
	}
}

// Run works until ctx ends.
func (ar *Archiver) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { ar.tendFolders(ctx) })
	wg.Go(func() { await.Every(ctx, reportEvery, ar.reportAside) })
	await.Every(ctx, uploadEvery, func() {
		more := ar.cfg.Replicas.State().Settings.Store.URL != "" && ar.rounds.DueAt(ar.cfg.Replicas.Lull(), ar.cfg.Clock.Reached(clock.Probation))
		if ar.access.Down() {
			ar.rounds.Again()
		}
		for more && !ar.access.Down() && ctx.Err() == nil {
			ar.pace.SetLimit(ar.uploadRate())
			more = ar.round(ctx)
		}
	})
}

func (ar *Archiver) uploadRate() rate.Limit {
	chosen := ar.cfg.Replicas.State().Settings.UploadRate
	if chosen == units.Unlimited {
		return rate.Inf
	}
	return rate.Limit(chosen)
}

// round tends each partition once, and reports whether another round should follow at once.
func (ar *Archiver) round(ctx context.Context) (more bool) {
	var work errgroup.Group
	work.SetLimit(uploaders)
	before := ar.led
	ar.led = make(map[*protocol.Tenure]*archiving, len(before))
	for r, log := range ar.cfg.Replicas.All() {
		status := r.Status()
		usesStore := status.Config.Remote || status.Partition.Remote != nil
		tenure, err := r.Lead(ids.NoEpoch)
		if err != nil || !usesStore {
			continue
		}
		a := before[tenure]
		if a == nil {
			a = &archiving{archiver: ar, Replica: r, log: log, tenure: tenure}
		}
		ar.led[tenure] = a
		if time.Now().Before(a.retryAt) {
			ar.rounds.Again()
			continue
		}
		a.noteWaiting(status)
		if !a.waitingSince.IsZero() || a.mustSettle() || a.settleIsDue() {
			ar.rounds.Again()
		}
		due := a.uploadIsDue(status) && !a.mustSettle()
		more = more || due
		if due || time.Since(a.expiredAt) > expireEvery {
			work.Go(func() error {
				err := a.tend(ctx, due)
				if err != nil {
					a.noteFailure(ctx, err, status.Partition.Uploaded())
				}
				return err
			})
		}
	}
	err := work.Wait()
	if err != nil {
		ar.rounds.Again()
	}
	return more && err == nil
}

// Commit proposes a change to what the shared store holds of a partition, if the tenure still stands.
func (ar *Archiver) Commit(ctx context.Context, tenure *protocol.Tenure, id ids.Partition, change metadata.Archive) error {
	ctx, cancel := context.WithTimeout(ctx, commitFor)
	defer cancel()
	change.Partition = id
	refusedIn := ids.NoEpoch
	for {
		o, err := tenure.Offsets()
		if errors.Is(err, protocol.ErrNotLeader) || o.Epoch == refusedIn {
			return protocol.ErrNotLeader
		}
		change.Epoch = o.Epoch
		_, err = ar.cfg.Metadata.Propose(ctx, metadata.Command{Archive: &change})
		ar.cfg.Replicas.CatchUp()
		if _, refused := errors.AsType[*metadata.Error](err); !refused {
			return err
		}
		// The epoch may have risen under this leader, and then the change is proposed again.
		refusedIn = o.Epoch
	}
}

// tendFolders has the controller remove deleted topics from the store, and name the folders that no partition owns.
func (ar *Archiver) tendFolders(ctx context.Context) {
	var swept time.Time
	var sweptFor string
	await.Every(ctx, reprobeEvery, func() {
		state := ar.cfg.Replicas.State()
		if state.Settings.Store.URL == "" || ar.cfg.Metadata.Leader() != ar.cfg.Node {
			swept = time.Time{}
			ar.aside.noteOrphans(nil)
			return
		}
		lastDeleted := state.Deleted[max(len(state.Deleted)-1, 0):]
		occasion := fmt.Sprint(state.Settings.Store, lastDeleted)
		sweptLately := occasion == sweptFor && time.Since(swept) < sweepTopicsEvery
		if ar.access.Down() || sweptLately {
			return
		}
		err := ar.sweepFolders(ctx, state)
		switch {
		case err == nil:
			swept = time.Now()
			sweptFor = occasion
		case ctx.Err() == nil:
			ar.access.noteFailure(err)
		}
	})
}

func (ar *Archiver) sweepFolders(ctx context.Context, state *metadata.State) error {
	store, err := ar.access.open()
	if err != nil {
		return err
	}
	if err := store.SweepTopics(ctx, state.Deleted, ar.cfg.Clock.Reached); err != nil {
		return err
	}
	orphans, err := store.Orphans(ctx, Tended(state))
	if err != nil {
		return err
	}
	ar.aside.noteOrphans(orphans)
	return nil
}
