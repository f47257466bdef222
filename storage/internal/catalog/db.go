// Package catalog owns a store's Pebble database: the live tails of all logs,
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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/segment"
)

// Options says where a database is and whom it tells of trouble.
type Options struct {
	FS            vfs.FS
	Dir           string
	MustExist     bool
	MemTableBytes int64
	Logger        *slog.Logger
	// OnFailure is told when the database can no longer be trusted. Pebble may
	// hold its locks meanwhile.
	OnFailure func(error)
}

// DB is an open database.
type DB struct {
	opts    Options
	pebble  *pebble.DB
	disk    ids.Disk
	failure atomic.Pointer[error]
}

// Open opens or creates a database. The caller holds the lock on its directory.
func Open(opts Options) (*DB, error) {
	db := &DB{opts: opts}
	var err error
	if db.pebble, err = pebble.Open(opts.Dir, db.pebbleOptions()); err != nil {
		// Pebble does not mark all that it fails to parse as corruption, so
		// whatever the operating system is not to blame for counts.
		if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.ENOENT && errno != syscall.EIO {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %w", segment.ErrDamaged, err)
	}
	if err := db.identify(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (db *DB) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                 &walFS{FS: db.opts.FS},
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
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { db.opts.Logger.Error("storage database", "error", err) },
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				db.fail(fmt.Errorf("%w: %s: %w", segment.ErrDamaged, info.Path, info.Details))
			},
		},
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Records go to blob files, which compactions refer to and never rewrite.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           200,
			MaxBlobReferenceDepth: math.MaxInt32,
			RewriteMinimumAge:     15 * time.Second, // most tails have spilled by then
			TargetGarbageRatio:    0.3,
		}
	}
	return o
}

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
func (db *DB) Close() error { return db.pebble.Close() }

func (db *DB) fail(err error) {
	if db.failure.CompareAndSwap(nil, &err) {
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
