package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/storage/internal/catalog"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Open opens the store in a directory, or makes one. It fails with ErrDamaged
// if the database is damaged; damage to a segment marks only its log.
// A store that has lost its latest commits opens without them, under a new disk id.
func Open(opts Options) (*Engine, error) { return open(opts, defaultLimits()) }

func open(opts Options, lim limits) (*Engine, error) {
	if opts.Dir == "" {
		return nil, errors.New("open store: no directory given")
	}
	if opts.MaxBytes > 0 {
		// The database keeps a few WALs of this size for good.
		lim.memTable = min(lim.memTable, max(opts.MaxBytes/64, 256<<10))
	}
	s := &Engine{
		opts:       opts.withDefaults(),
		limits:     lim,
		logs:       map[ids.Partition]*Log{},
		commits:    newQueue[*Log](),
		lazy:       newQueue[*Log](),
		spills:     newQueue[*Log](),
		slowSpills: newQueue[*Log](),
		unlinks:    newQueue[removal](),
		unsynced:   gate{limit: lim.unsynced},
		compacting: make(chan struct{}, 1),
		space:      space{stale: make(chan struct{}, 1)},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(func() error { return s.patient.Await(lim.patience, s.shutDown, nil) })
	if err := s.lockAndRecover(); err != nil {
		s.cancel(err)
		return nil, fmt.Errorf("open store %s: %w", opts.Dir, err)
	}
	s.measure()
	s.workers.Go(newCommitter(s).run)
	for range spillers {
		s.workers.Go(func() { s.spills.serve(s.ctx, func(l *Log) { l.spill(&l.queued.spill) }) })
	}
	for range slowSpillers {
		s.workers.Go(func() { s.slowSpills.serve(s.ctx, func(l *Log) { l.spill(&l.queued.slowSpill) }) })
	}
	s.workers.Go(func() { s.unlinks.serve(s.ctx, s.unlink) })
	s.workers.Go(s.watchSpace)
	s.workers.Go(s.keepUp)
	s.workers.Go(s.scrub)
	s.workers.Go(s.reportFailure)
	return s, nil
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Reached == nil {
		o.Reached = func(time.Duration) time.Time { return o.Now() }
	}
	if o.OnChange == nil {
		o.OnChange = func(ids.Partition) {}
	}
	if o.OnDamage == nil {
		o.OnDamage = func(ids.Partition, error) {}
	}
	if o.OnShortage == nil {
		o.OnShortage = func(error) {}
	}
	if o.OnFatal == nil {
		o.OnFatal = func(error) {}
	}
	return o
}

func (s *Engine) lockAndRecover() error {
	if err := dbguard.MakeDir(s.opts.FS, s.opts.Dir); err != nil {
		return err
	}
	lock, err := s.opts.FS.Lock(s.path(lockFile))
	if err != nil {
		return fmt.Errorf("cannot lock it; is another ebb using it? %w", err)
	}
	s.unlock = lock.Close
	exists, err := s.checkFormat()
	if err == nil {
		err = errors.Join(dbguard.MakeDir(s.opts.FS, s.path(segmentsDir)), dbguard.MakeDir(s.opts.FS, s.path(databaseDir)))
	}
	if err != nil {
		return errors.Join(err, s.unlock())
	}
	// A start writes what the memtables held, and begins a new log.
	s.patient = dbguard.NewPatient(s.opts.FS, s.path(databaseDir), 2*s.limits.memTable, s.opts.Logger)
	abandoned := func(error) { _ = s.release() } // the caller has had its error
	err = s.patient.Await(s.limits.patience, func() error { return s.recover(exists) }, abandoned)
	if errors.Is(err, ErrDamaged) {
		s.patient.DropBallast()
	}
	if err != nil && !errors.Is(err, dbguard.ErrStuck) {
		return errors.Join(err, s.release())
	}
	return err
}

// release closes the database, if it is open, and unlocks the directory.
func (s *Engine) release() (err error) {
	if s.db != nil {
		s.files.Release()
		err = s.db.Close()
	}
	s.patient.Close()
	return errors.Join(err, s.unlock())
}

func (s *Engine) recover(exists bool) error {
	s.files = segment.NewDir(s.opts.FS, s.path(segmentsDir))
	files, err := s.files.List()
	if err != nil {
		return err
	}
	s.db, err = catalog.Open(catalog.Options{
		FS:            s.patient,
		Dir:           s.path(databaseDir),
		MustExist:     exists || len(files) > 0, // or a new catalogue would call them all strays
		MemTableBytes: s.limits.memTable,
		Logger:        s.opts.Logger,
		Keep:          s.keep,
		OnFailure:     s.fail,
	})
	if err != nil {
		return err
	}
	if !exists {
		if err := s.writeFile(formatFile, fmt.Sprintf(formatText, formatVersion)); err != nil {
			return err
		}
	}
	stored, err := s.db.Logs()
	if err != nil {
		return err
	}
	if s.db.Verdict() == dbguard.EndsEarly {
		if err := s.admitLoss(stored); err != nil {
			return err
		}
	}
	for id, entry := range stored {
		s.logs[id] = newLog(s, id)
		if err := s.logs[id].recover(entry, files); err != nil {
			return fmt.Errorf("partition %v: %w", id, err)
		}
	}
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	return s.clearStrays(files)
}

// recover restores a log from the catalogue, and strikes its files off the list.
func (l *Log) recover(c *catalog.Log, files map[segment.ID]bool) (err error) {
	end := c.Tail.Next
	l.start, l.storedStart, l.committed, l.purged = c.Start, c.Start, c.Committed, c.Purged
	l.cut, l.staged, l.durable, l.end = c.Tail.From, end, end, end
	l.tailSince, l.cleaning = c.TailSince, c.Cleaning
	l.epochs, l.stored, l.storedEpochs = c.Epochs, true, len(c.Epochs)
	if l.cut < end {
		l.setTail([]segment.Extent{c.Tail})
	}
	if c.Damaged {
		l.noteDamage(nil, fmt.Errorf("%w: found by an earlier run", ErrDamaged))
	}
	for _, entry := range c.Segments {
		seg := &file{Segment: entry}
		l.segments = append(l.segments, seg)
		l.engine.space.segments.Add(seg.Size)
		if !files[seg.ID] {
			l.noteDamage(seg, fmt.Errorf("%w: segment %v is missing", ErrDamaged, seg.ID))
		}
		delete(files, seg.ID)
		if l.needsTables(seg) {
			if seg.tables, err = l.engine.db.Tables(l.id, entry); err != nil {
				return err
			}
		}
	}
	l.recount()
	return l.replay(c)
}

func (l *Log) replay(c *catalog.Log) error {
	if err := l.derived.restore(c); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	err := l.scan(max(c.SnapshotAt, l.start), min(c.ReplayEnd, l.end), func(b record.Batch) error {
		l.derived.state.Append(b)
		return nil
	})
	l.derived.state.Commit(l.committed)
	if errors.Is(err, ErrDamaged) {
		return nil // the read has marked the log
	}
	return err
}
