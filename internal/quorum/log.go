package quorum

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// logFormat is the version of the keys, the entries and the snapshots.
const logFormat = 1

const (
	// logBallast lets a node start, vote and be drained on a disk that others have filled.
	logBallast = 16 << 20
	// logPatience is how long the log may be unable to write before the node gives up.
	logPatience = 5 * time.Second
)

const (
	keyOwner     = "o"
	keyHardState = "h"
	keySnapshot  = "s"
	keyEntry     = "e" // followed by the index, big-endian
)

var (
	// ErrDamaged says that this copy of the metadata log cannot be trusted. The
	// node must not use it, or its member id, again.
	ErrDamaged = errors.New("the metadata log is damaged")
	// ErrNewerFormat says that a later version of ebb wrote the log.
	ErrNewerFormat = errors.New("the metadata log was written by a newer version of ebb")
)

// owner says whose copy this is, and of what.
type owner struct {
	Format     int        `json:"format"`
	Member     ids.Member `json:"member"`
	Generation uint64     `json:"generation"`
}

// Log is a member's database. It is read once, when it is opened. Once a Node
// runs on it, only Member and Generation may be called until the Node has stopped.
type Log struct {
	db      *pebble.DB
	patient *dbguard.Patient
	witness *dbguard.Witness
	// writing is held across a commit, which may outlast the call that began it.
	writing sync.Mutex
	owner   owner
	// stored and state are the content at the start; a Node takes them over.
	stored Stored
	state  *metadata.State
	last   uint64 // no entry on disk has a higher index
}

// OpenLog opens the database in dir, or creates it for a new member.
func OpenLog(fs vfs.FS, dir string, logger *slog.Logger) (*Log, error) {
	if err := dbguard.MakeDir(fs, dir); err != nil {
		return nil, err
	}
	l := &Log{patient: dbguard.NewPatient(fs, dir, logBallast, logger)}
	abandoned := func(error) { _ = l.release() } // the caller has had its error
	err := l.patient.Await(logPatience, func() error { return l.open(dir, logger) }, abandoned)
	if err == nil {
		return l, nil
	}
	if errors.Is(err, ErrDamaged) {
		l.patient.DropBallast()
	}
	if !errors.Is(err, dbguard.ErrStuck) {
		_ = l.release() // the first error is the one that matters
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
		FS: l.witness, Logger: libraryLogger{logger}, FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize: 1 << 20, CacheSize: 1 << 20, MaxOpenFiles: 64,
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
	if err = l.adopt(l.stored); errors.Is(err, metadata.ErrNewerFormat) {
		return fmt.Errorf("%w: %w", ErrNewerFormat, err)
	}
	return err
}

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
			l.stored.Entries, into = append(l.stored.Entries, entry), entry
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

func (l *Log) adopt(stored Stored) error {
	m, err := stored.replay(stored.commit())
	l.stored, l.state, l.last = stored, m.state, stored.lastIndex()
	return err
}

// Member is the id that was drawn for this database. The two live and die together.
func (l *Log) Member() ids.Member { return l.owner.Member }

// Generation tells which rebuild of the quorum this is a copy of. A higher one replaces a lower.
func (l *Log) Generation() uint64 { return l.owner.Generation }

// State is the metadata that the log holds before a Node runs on it, or nil if it has none.
func (l *Log) State() *metadata.State { return l.state }

// Found makes an empty log the first copy of a new cluster's.
func (l *Log) Found(state *metadata.State) error {
	stored, err := Founding(state)
	if err != nil {
		return err
	}
	return l.reset(l.owner, stored)
}

// Follow makes an empty log a copy of the given generation.
func (l *Log) Follow(generation uint64) error {
	return l.reset(owner{logFormat, l.owner.Member, generation}, l.stored)
}

// Recover starts a new generation, with this member as its only voter. See Stored.Recovered.
func (l *Log) Recover(newer *metadata.State, outlived bool) error {
	stored, err := l.stored.Recovered(l.owner.Member, newer, outlived)
	if err != nil {
		return err
	}
	// The random half settles which wins if two survivors recover at once.
	generation := (l.owner.Generation>>32+1)<<32 | ids.Random[uint64]()>>32
	return l.reset(owner{logFormat, l.owner.Member, generation}, stored)
}

func (l *Log) reset(o owner, stored Stored) error {
	value, err := json.Marshal(o)
	if err != nil {
		return err
	}
	batch := l.db.NewBatch()
	err = errors.Join(
		batch.Set([]byte(keyOwner), value, nil),
		l.add(batch, Write{Snapshot: stored.Snapshot, HardState: stored.HardState}))
	if err != nil {
		return err
	}
	if err := l.commit(batch, true); err != nil {
		return err
	}
	l.owner = o
	return l.adopt(stored)
}

// save commits the writes together, with at most one sync.
func (l *Log) save(writes []Write) error {
	batch := l.db.NewBatch()
	sync := false
	for _, w := range writes {
		if err := l.add(batch, w); err != nil {
			return err
		}
		sync = sync || w.Sync
	}
	return l.commit(batch, sync)
}

// commit takes the batch over.
func (l *Log) commit(batch *pebble.Batch, sync bool) error {
	return l.patient.Await(logPatience, func() error {
		l.writing.Lock()
		defer l.writing.Unlock()
		defer batch.Close()
		return commit(batch, sync)
	}, nil)
}

func commit(batch *pebble.Batch, sync bool) (err error) {
	defer catchBrokenInvariant(&err)
	if sync {
		// Pebble skips an empty batch, sync and all.
		if err := batch.LogData(nil, nil); err != nil {
			return err
		}
	}
	return batch.Commit(&pebble.WriteOptions{Sync: sync})
}

func (l *Log) add(batch *pebble.Batch, w Write) error {
	var errs []error
	set := func(key []byte, m proto.Message) {
		value, err := proto.Marshal(m)
		errs = append(errs, err, batch.Set(key, value, nil))
	}
	if w.Snapshot != nil {
		end := w.Snapshot.GetMetadata().GetIndex() + 1
		if !w.KeepTail {
			l.last, end = end-1, math.MaxUint64
		}
		set([]byte(keySnapshot), w.Snapshot)
		errs = append(errs, batch.DeleteRange(entryKey(0), entryKey(end), nil))
	}
	if len(w.Entries) > 0 {
		if first := w.Entries[0].GetIndex(); first <= l.last {
			errs = append(errs, batch.DeleteRange(entryKey(first), entryKey(math.MaxUint64), nil))
		}
		for _, entry := range w.Entries {
			l.last = entry.GetIndex()
			set(entryKey(l.last), entry)
		}
	}
	if w.HardState != nil {
		set([]byte(keyHardState), w.HardState)
	}
	return errors.Join(errs...)
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte(keyEntry), index) }

// Close closes the database. If that cannot write, Close returns the cause, and finishes once it can.
func (l *Log) Close() error { return l.patient.Await(logPatience, l.release, nil) }

func (l *Log) release() (err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	defer l.patient.Close()
	if l.db != nil {
		err = l.db.Close()
	}
	if l.witness != nil {
		err = errors.Join(err, l.witness.Close())
	}
	return err
}
