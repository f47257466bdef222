package quorum

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// OpenLog opens the database in dir, or creates it for a new member.
func OpenLog(fs vfs.FS, dir string, logger *slog.Logger) (*Log, error) {
	if err := dbguard.MakeDir(fs, dir); err != nil {
		return nil, err
	}
	l := &Log{patient: dbguard.NewPatient(fs, dir, logBallast, logger)}
	abandoned := func(error) { _ = l.release() } // The caller has had its error by then.
	err := l.patient.Await(logPatience, func() error { return l.open(dir, logger) }, abandoned)
	if err == nil {
		return l, nil
	}
	if errors.Is(err, ErrDamaged) {
		l.patient.DropBallast()
	}
	if !errors.Is(err, dbguard.ErrStuck) {
		_ = l.release() // The first error is the one that matters.
	}
	return nil, fmt.Errorf("%s: %w", dir, err)
}

func (l *Log) open(dir string, logger *slog.Logger) (err error) {
	l.witness, err = dbguard.OpenWitness(l.patient, dir)
	if err != nil {
		return damageUnlessSystem(err)
	}
	// A member that has forgotten a vote or an entry could undo what the quorum has decided.
	if l.witness.Verdict() >= dbguard.EndsEarly {
		return fmt.Errorf("%w: it has lost writes that were synced", ErrDamaged)
	}
	l.db, err = pebble.Open(dir, &pebble.Options{
		FS:                 l.witness,
		Logger:             libraryLogger{logger},
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize:       1 << 20,
		CacheSize:          1 << 20,
		MaxOpenFiles:       64,
		// By default damage ends the process. The read that met it fails too, which is enough.
		EventListener: l.patient.Listen(&pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}}),
	})
	if err != nil {
		return damageUnlessSystem(err)
	}
	return l.load()
}

// damageUnlessSystem tells a bad database from a bad environment, such as a full disk or a lack of permission.
func damageUnlessSystem(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.ENOENT {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// load reads the database, and gives a new one its owner. For that it takes the lock.
func (l *Log) load() error {
	value, closer, err := l.db.Get([]byte(keyOwner))
	if err == nil {
		err = errors.Join(json.Unmarshal(value, &l.owner), closer.Close())
	}
	if l.owner.Format > logFormat {
		return fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewerFormat, l.owner.Format, logFormat)
	}
	isNew := errors.Is(err, pebble.ErrNotFound)
	if err == nil || isNew {
		err = l.read()
	}
	if err != nil {
		return damageUnlessSystem(err)
	}
	if isNew {
		if l.stored.HardState != nil || l.stored.Snapshot != nil {
			return fmt.Errorf("%w: it does not say whose it is", ErrDamaged)
		}
		return l.reset(owner{Format: logFormat, Member: ids.Random[ids.Member]()}, Stored{})
	}
	err = l.adopt(l.stored)
	if errors.Is(err, metadata.ErrNewerFormat) {
		return fmt.Errorf("%w: %w", ErrNewerFormat, err)
	}
	return err
}

// read fills l.stored from the database.
func (l *Log) read() (err error) {
	iter, err := l.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	for iter.First(); iter.Valid(); iter.Next() {
		var into proto.Message
		switch string(iter.Key()) {
		case keyOwner:
			continue
		case keyHardState:
			l.stored.HardState = &pb.HardState{}
			into = l.stored.HardState
		case keySnapshot:
			l.stored.Snapshot = &pb.Snapshot{}
			into = l.stored.Snapshot
		default:
			entry := &pb.Entry{}
			l.stored.Entries = append(l.stored.Entries, entry)
			into = entry
		}
		value, err := iter.ValueAndErr()
		if err != nil {
			return err
		}
		if err := proto.Unmarshal(value, into); err != nil {
			return err
		}
	}
	for i, entry := range l.stored.Entries {
		if want := l.stored.Snapshot.GetMetadata().GetIndex() + 1 + uint64(i); entry.GetIndex() != want {
			return fmt.Errorf("entry %d is missing", want)
		}
	}
	return nil
}
