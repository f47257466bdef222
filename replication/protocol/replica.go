package protocol

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// chunkBytes is about the most that one message carries, so that partitions take turns.
	chunkBytes = 1 << 20
	// maxTable is the size of the largest table that one message carries whole.
	maxTable = 8 << 20
	// retryAfter is the wait before a proposal, or an append that failed, is tried again.
	retryAfter = time.Second
)

// Replica is this node's copy of one partition.
type Replica struct {
	// These never change.
	set *Set
	id  ids.Partition
	log Log
	// internal is true of a partition that holds the state of a coordinator.
	internal bool

	// readers counts some of the watches.
	readers atomic.Int64

	// mu guards all that follows, and the tenure.
	mu sync.Mutex
	// part, config, minISR and restoring are from the metadata that was applied last.
	part      *metadata.Partition
	config    *metadata.TopicConfig
	minISR    int
	restoring bool
	closed    bool

	watches []watch

	// tenure is nil unless the replica leads.
	tenure *Tenure
	follower
	// filling is true of a new copy until it has taken the history. It does not follow until then.
	filling bool
	// promisedBy is the latest source that has kept the promise of the log's Purged.
	promisedBy origin
	// damagedIn is the epoch in which damage was found, or NoEpoch.
	damagedIn ids.Epoch
	// floor is the offset up to which every assigned replica has the log.
	floor ids.Offset
	// written counts the bytes that producers have added here.
	written int64

	// ticking and proposing are true while the replica is in the set's queue of that name.
	ticking, proposing bool
	// proposedAt is when its latest proposal was fetched.
	proposedAt time.Duration
}

func newReplica(s *Set, t *metadata.Topic, p *metadata.Partition) *Replica {
	// A log in doubt is not filled, because a source would have it start again. A leader compares it first.
	filling := p.Receiving(s.cfg.Process.Node) && !s.doubts.has(p.ID)
	return &Replica{
		set:       s,
		id:        p.ID,
		log:       s.cfg.Storage.Open(p.ID, t.Config),
		internal:  t.Internal(),
		part:      &metadata.Partition{ID: p.ID, Leader: ids.NoNode, Epoch: ids.NoEpoch},
		config:    t.Config,
		follower:  follower{queuedFor: ids.NoNode},
		filling:   filling,
		damagedIn: ids.NoEpoch,
	}
}

// ID names the partition. It needs no lock.
func (r *Replica) ID() ids.Partition { return r.id }

// Log is the replica's records. It needs no lock.
func (r *Replica) Log() Log { return r.log }

// self is this node. It needs no lock.
func (r *Replica) self() ids.Node { return r.set.cfg.Process.Node }

// name writes the partition as users do. It needs no lock.
func (r *Replica) name() string { return r.set.State().Name(r.id) }

// Status is a replica at one instant.
type Status struct {
	Partition *metadata.Partition
	Config    *metadata.TopicConfig
	// TombstoneFloor is the offset below which every assigned replica has every tombstone.
	TombstoneFloor ids.Offset
	// Written counts the bytes that producers have added here.
	Written int64
	Damaged bool
	// Forked means that the replica has committed records that the leader lacks, and so does not follow.
	Forked bool
}

// Status describes the replica. It takes the lock.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := Status{Partition: r.part, Config: r.config, Written: r.written, Damaged: r.damaged(), Forked: r.forked}
	if r.part.Move == nil {
		st.TombstoneFloor = r.floor
	}
	return st
}

// close ends the replica's tenure or subscription for good. It takes the lock.
func (r *Replica) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.dropSession()
	if r.tenure != nil {
		r.tenure.end(r.part)
	}
}

// Synced says that more of the log is durable, or that it is damaged. It takes the lock.
func (r *Replica) Synced() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.set.Stir()
	r.noticeDamage()
	switch {
	case r.tenure != nil:
		r.tenure.step()
		r.notify(Durable)
	case r.accepted:
		r.queue()
	}
}

// reset wipes the log, and has it start at a checkpoint. It needs the lock.
func (r *Replica) reset(to logstate.Checkpoint) error { return r.noteFailure(r.log.Reset(to)) }

// noteFailure logs the error of a write to the log, if there is one, and returns it. It needs no lock.
func (r *Replica) noteFailure(err error) error {
	if err != nil {
		r.set.cfg.Logger.Debug("cannot write to a replica", "partition", r.name(), "error", err)
	}
	return err
}

// position describes the log for a Follow or a Pull. It needs the lock.
func (r *Replica) position() Position {
	b := r.log.Bounds()
	return positionAt(b.End, r.log.Epochs(), b.Purged)
}

func positionAt(end ids.Offset, epochs logstate.Epochs, purged ids.Offset) Position {
	return Position{End: end, LastEpoch: epochs.At(end - 1), Digest: epochs.Digest(end), Purged: purged}
}

// Position describes the log, for an election. It takes the lock.
func (r *Replica) Position() Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position()
}

// offsets is where the log stands for clients. It needs the lock.
func (r *Replica) offsets(b logstate.Bounds) Offsets {
	o := Offsets{Start: r.logStart(b), Committed: b.Committed, End: b.End, Epoch: r.part.Epoch}
	o.Stable = min(max(b.Stable, o.Start), b.Committed)
	return o
}

// logStart is where the log starts for clients. With a shared store that can be below the first record on this disk. It
// needs the lock.
func (r *Replica) logStart(b logstate.Bounds) ids.Offset {
	if r.part.Remote != nil {
		return r.part.Remote.Start
	}
	return b.Start
}
