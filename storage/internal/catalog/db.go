// Package catalog owns the storage engine's Pebble database: the live tails of all logs,
// and the truth about everything else that they hold. It knows keys, values
// and Pebble's options, and decides nothing.
package catalog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Options says where a database is and whom it tells of trouble.
type Options struct {
	FS            *dbguard.Patient
	Dir           string
	MustExist     bool
	MemTableBytes int64
	Logger        *slog.Logger
	// Keep is given a damaged log before it is cut.
	Keep func(path string) error
	// OnFailure is told when the database can no longer be trusted. Pebble may
	// hold its locks meanwhile.
	OnFailure func(error)
}

// DB is an open database. Only Batch.Commit takes its lock.
type DB struct {
	opts     Options
	pebble   *pebble.DB
	witness  *dbguard.Witness
	rewrites *rewriteGuard
	disk     ids.Disk
	failure  atomic.Pointer[error]
	// committing makes each commit wait until the last is synced, which Salvage counts on.
	committing sync.Mutex
}

// Open opens or creates a database. The caller holds the lock on its directory.
// One whose log ends early opens with the commits before the damage: see Verdict.
func Open(opts Options) (*DB, error) {
	rewrites := &rewriteGuard{FS: opts.FS, dir: opts.Dir, logger: opts.Logger}
	witness, err := dbguard.OpenWitness(&walFS{FS: rewrites}, opts.Dir)
	if err != nil {
		return nil, damageUnlessSystem(err)
	}
	db := &DB{opts: opts, witness: witness, rewrites: rewrites}
	if err := db.openPebble(); err != nil {
		return nil, errors.Join(err, witness.Close())
	}
	if err := db.identify(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (db *DB) openPebble() (err error) {
	if db.Verdict() == dbguard.Broken {
		return fmt.Errorf("%w: the manifest in %s is not what was synced", segment.ErrDamaged, db.opts.Dir)
	}
	if err := db.witness.Salvage(db.opts.Keep); err != nil {
		return damageUnlessSystem(err)
	}
	db.pebble, err = pebble.Open(db.opts.Dir, db.pebbleOptions())
	return damageUnlessSystem(err)
}

// damageUnlessSystem calls damage whatever the operating system is not to blame
// for, because Pebble does not mark all that it fails to parse as corruption.
func damageUnlessSystem(err error) error {
	errno, isSystem := errors.AsType[syscall.Errno](err)
	bytesAreLost := errno == syscall.ENOENT || errno == syscall.EIO
	systemIsToBlame := isSystem && !bytesAreLost
	if err == nil || systemIsToBlame {
		return err
	}
	return fmt.Errorf("%w: %w", segment.ErrDamaged, err)
}

// Verdict says whether the database holds all that it once synced. It stays, also across a crash, until Settle.
func (db *DB) Verdict() dbguard.Verdict { return db.witness.Verdict() }

// Settle says that the verdict has been acted on, durably.
func (db *DB) Settle() error { return db.witness.Settle() }

// Attest makes sure that the loss of any commit so far would be noticed, even after a power cut.
func (db *DB) Attest() error { return db.witness.Sync() }

func (db *DB) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                 db.witness,
		ErrorIfNotExists:   db.opts.MustExist,
		FormatMajorVersion: pebble.FormatValueSeparation,
		MemTableSize:       uint64(db.opts.MemTableBytes),
		// Pebble charges memtables to the cache; what is left is for index blocks.
		CacheSize:                   2*db.opts.MemTableBytes + 4<<20,
		MemTableStopWritesThreshold: 3,
		// Tables hold little but keys, so a deep level 0 is cheaper than a stall.
		L0StopWritesThreshold: 64,
		MaxOpenFiles:          256,
		Logger:                logger{db},
		EventListener: db.opts.FS.Listen(&pebble.EventListener{
			BlobFileRewriteBegin: db.rewrites.begin,
			BlobFileRewriteEnd:   db.rewrites.end,
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				db.fail(fmt.Errorf("%w: %s: %w", segment.ErrDamaged, info.Path, info.Details))
			},
		}),
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Records go to blob files, which compactions refer to and never rewrite.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           200,
			MaxBlobReferenceDepth: math.MaxInt32,
			RewriteMinimumAge:     15 * time.Second, // Most tails have spilled by then.
			TargetGarbageRatio:    db.rewrites.targetGarbageRatio(),
		}
	}
	return o
}

// identify loads the disk id, or draws one for a new database.
func (db *DB) identify() error {
	err := db.each([]byte{kindDisk}, []byte{kindDisk + 1}, func(_, value []byte) error {
		if len(value) == 8 {
			db.disk = ids.Disk(binary.BigEndian.Uint64(value))
		}
		return nil
	})
	if err != nil || db.disk != 0 {
		return err
	}
	if db.opts.MustExist {
		return fmt.Errorf("%w: the database has lost its disk id", segment.ErrDamaged)
	}
	return db.Renew()
}

// Renew draws a new disk id. Nothing else may use the database meanwhile.
func (db *DB) Renew() error {
	db.disk = ids.Random[ids.Disk]()
	b := db.NewBatch()
	_ = b.b.Set([]byte{kindDisk}, binary.BigEndian.AppendUint64(nil, uint64(db.disk)), nil)
	return b.Commit()
}

// Disk is the id that was drawn last.
func (db *DB) Disk() ids.Disk { return db.disk }

// Size is the disk space that the database takes.
func (db *DB) Size() int64 { return int64(db.pebble.Metrics().DiskSpaceUsage()) }

// Reclaim frees the space of deleted keys, which an idle database would keep.
func (db *DB) Reclaim(ctx context.Context) error {
	return db.pebble.Compact(ctx, []byte{0}, []byte{0xff}, false)
}

// Close closes the database.
func (db *DB) Close() error { return errors.Join(db.pebble.Close(), db.witness.Close()) }

func (db *DB) fail(err error) {
	first := db.failure.CompareAndSwap(nil, &err)
	if first {
		db.opts.OnFailure(err)
	}
}

// logger keeps Pebble silent unless something is wrong, and from ending the process.
type logger struct{ db *DB }

func (l logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.db.opts.Logger.Error("storage database", "error", fmt.Sprintf(format, args...))
}

func (l logger) Fatalf(format string, args ...any) { l.db.fail(fmt.Errorf(format, args...)) }
