package quorum

import (
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// logFormat is the version of the keys. What entries and snapshots may hold follows from the cluster's level.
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

// Log is a member's database. It is read once, when it is opened. Once a Node runs on it, only Member and Generation may be
// called until the Node has stopped. A method has nothing to do with the lock unless it says so.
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
	// last is an index above which there is no entry on disk.
	last uint64
}

// adopt makes something the log's content, and works out the state that it leads to.
func (l *Log) adopt(stored Stored) error {
	m, err := stored.replay(stored.commit())
	l.stored = stored
	l.state = m.state
	l.last = stored.lastIndex()
	return err
}

// Member is the id that was drawn for this database. The two live and die together.
func (l *Log) Member() ids.Member { return l.owner.Member }

// Generation tells which rebuild of the quorum this is a copy of. A higher one replaces a lower.
func (l *Log) Generation() uint64 { return l.owner.Generation }

// State is the metadata that the log holds before a Node runs on it, or nil if it has none.
func (l *Log) State() *metadata.State { return l.state }

// Found makes an empty log the first copy of a new cluster's. It takes the lock.
func (l *Log) Found(state *metadata.State) error {
	stored, err := Founding(state)
	if err != nil {
		return err
	}
	return l.reset(l.owner, stored)
}

// Follow makes an empty log a copy of the given generation. It takes the lock.
func (l *Log) Follow(generation uint64) error {
	return l.reset(owner{logFormat, l.owner.Member, generation}, l.stored)
}

// Recover starts a new generation, with this member as its only voter. See Stored.Recovered. It takes the lock.
func (l *Log) Recover(newer *metadata.State, outlived bool) error {
	stored, err := l.stored.Recovered(l.owner.Member, newer, outlived)
	if err != nil {
		return err
	}
	// The upper half counts the recoveries. The lower half is random, and settles which wins if two survivors recover at once.
	count := l.owner.Generation>>32 + 1
	generation := count<<32 | ids.Random[uint64]()>>32
	return l.reset(owner{logFormat, l.owner.Member, generation}, stored)
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte(keyEntry), index) }

// WithRoom runs a small write beside the log, for which it gives up ballast on a full disk. It has nothing to do with the lock.
func (l *Log) WithRoom(write func() error) error { return l.patient.WithRoom(write) }

// Close closes the database. If that cannot write, Close returns the cause, and finishes once it can. It takes the lock.
func (l *Log) Close() error { return l.patient.Await(logPatience, l.release, nil) }

// release closes whatever has been opened. It takes the lock.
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
