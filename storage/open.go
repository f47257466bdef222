package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Open opens the logs in a directory, which it makes if need be. It fails with ErrDamaged
// if the database is damaged; damage to a segment marks only its log.
// A database that has lost its latest commits opens without them, under a new disk id.
func Open(opts Options) (*Engine, error) { return open(opts, defaultLimits()) }

func open(opts Options, lim limits) (*Engine, error) {
	if opts.Dir == "" {
		return nil, errors.New("open store: no directory given")
	}
	if opts.MaxBytes > 0 {
		// The database keeps a few WALs of this size for good.
		lim.memTable = min(lim.memTable, max(opts.MaxBytes/64, 256<<10))
	}
	e := &Engine{
		opts:        opts.withDefaults(),
		limits:      lim,
		opened:      time.Now(),
		logs:        map[ids.Partition]*Log{},
		commits:     newLogQueue(forCommit),
		lazyCommits: newLogQueue(forLazyCommit),
		spills:      newLogQueue(forSpill),
		slowSpills:  newLogQueue(forSlowSpill),
		packSpills:  newLogQueue(forPackSpill),
		unlinks:     newQueue[removal](),
		unsynced:    gate{limit: lim.unsynced},
		rewriting:   make(chan struct{}, 1),
		space:       space{stale: await.NewSignal()},
	}
	e.packs = packs{engine: e, restored: map[segment.ID]*pack{}}
	e.crowd.engine = e
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.close = sync.OnceValue(func() error { return e.patient.Await(lim.patience, e.shutDown, nil) })
	if err := e.lockAndRecover(); err != nil {
		e.cancel(err)
		return nil, fmt.Errorf("open store %s: %w", opts.Dir, err)
	}
	e.measure()
	e.startWorkers()
	return e, nil
}

func (e *Engine) startWorkers() {
	startSpillers := func(q logQueue, n int) {
		for range n {
			e.workers.Go(func() { q.serve(e.ctx, func(l *Log) { l.spiller.serve(q) }) })
		}
	}
	e.workers.Go(newCommitter(e).run)
	startSpillers(e.spills, spillers)
	startSpillers(e.slowSpills, slowSpillers)
	e.workers.Go((&packer{engine: e}).run)
	e.workers.Go(func() { e.unlinks.serve(e.ctx, e.unlink) })
	e.workers.Go(e.watchSpace)
	e.workers.Go((&sweeper{engine: e}).run)
	e.workers.Go((&scrubber{engine: e}).run)
	e.workers.Go(e.reportFailure)
}

// lockAndRecover locks the directory, and loads what it holds.
func (e *Engine) lockAndRecover() error {
	if err := dbguard.MakeDir(e.opts.FS, e.opts.Dir); err != nil {
		return err
	}
	lock, err := e.opts.FS.Lock(e.path(lockFile))
	if err != nil {
		return fmt.Errorf("cannot lock it; is another ebb using it? %w", err)
	}
	e.unlock = lock.Close
	exists, err := e.checkFormat()
	if err == nil {
		segmentsErr := dbguard.MakeDir(e.opts.FS, e.path(segmentsDir))
		databaseErr := dbguard.MakeDir(e.opts.FS, e.path(databaseDir))
		err = errors.Join(segmentsErr, databaseErr)
	}
	if err != nil {
		return errors.Join(err, e.unlock())
	}
	// A start writes what the memtables held, and begins a new WAL. The ballast is sized for that.
	e.patient = dbguard.NewPatient(e.opts.FS, e.path(databaseDir), 2*e.limits.memTable, e.opts.Logger)
	abandoned := func(error) { _ = e.release() } // The caller has had its error.
	err = e.patient.Await(e.limits.patience, func() error { return e.recover(exists) }, abandoned)
	if errors.Is(err, ErrDamaged) {
		e.patient.DropBallast()
	}
	if err != nil && !errors.Is(err, dbguard.ErrStuck) {
		return errors.Join(err, e.release())
	}
	return err
}

// release closes the database, if it is open, and unlocks the directory.
func (e *Engine) release() (err error) {
	if e.db != nil {
		err = e.db.Close()
	}
	e.patient.Close()
	return errors.Join(err, e.unlock())
}

// recover opens the database and restores the logs. Nothing else can reach the engine yet, so it does without the lock.
func (e *Engine) recover(exists bool) error {
	e.files = segment.NewDir(e.opts.FS, e.path(segmentsDir))
	files, err := e.files.List()
	if err != nil {
		return err
	}
	e.db, err = catalog.Open(catalog.Options{
		FS:            e.patient,
		Dir:           e.path(databaseDir),
		MustExist:     exists || len(files) > 0, // A new catalogue would call all the files strays.
		MemTableBytes: e.limits.memTable,
		Logger:        e.opts.Logger,
		Keep:          e.keep,
		OnFailure:     e.fail,
	})
	if err != nil {
		return err
	}
	if !exists {
		if err := e.writeFormat(firstFormat); err != nil {
			return err
		}
	}
	stored, err := e.db.Logs()
	if err != nil {
		return err
	}
	if e.db.Verdict() == dbguard.EndsEarly {
		if err := e.admitLoss(stored); err != nil {
			return err
		}
	}
	for id, entry := range stored {
		e.logs[id] = newLog(e, id)
		if err := e.logs[id].restore(entry, files); err != nil {
			return fmt.Errorf("partition %v: %w", id, err)
		}
	}
	if err := context.Cause(e.ctx); err != nil {
		return err
	}
	for _, l := range stored {
		for _, s := range l.Segments {
			delete(files, s.File())
		}
	}
	return e.clearStrays(files)
}
