package protocol

import (
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// chunkBytes is about the most that one message carries, so that partitions take turns.
	chunkBytes = 1 << 20
	// retryAfter is the wait before a proposal, or an append that failed, is tried again.
	retryAfter = time.Second
)

// Replica is this node's copy of one partition.
type Replica struct {
	set *Set
	id  ids.Partition
	log Log

	mu       sync.Mutex
	part     *metadata.Partition
	config   *metadata.TopicConfig
	minISR   int
	internal bool
	closed   bool

	watches []watch

	tenure *Tenure // while it leads
	follower
	// filling is true of a new copy until it has taken the history. It does not follow till then.
	filling bool
	// promisedBy is the source from which the log has its Purged.
	promisedBy origin
	// damagedIn is the epoch in which damage was found, or NoEpoch.
	damagedIn ids.Epoch
	floor     ids.Offset // see Message.Floor
	written   int64      // bytes that producers have added here

	ticking, proposing bool // it is in that queue
	proposedAt         time.Duration
}

func newReplica(s *Set, t *metadata.Topic, p *metadata.Partition) *Replica {
	// A source would have a log in doubt start again. A leader compares it first.
	filling := p.Receiving(s.cfg.Process.Node) && !s.doubts.has(p.ID)
	return &Replica{
		set: s, id: p.ID, log: s.cfg.Storage.Open(p.ID, t.Config), config: t.Config, internal: t.Internal(),
		part:    &metadata.Partition{ID: p.ID, Leader: ids.NoNode, Epoch: ids.NoEpoch},
		filling: filling, damagedIn: ids.NoEpoch, follower: follower{queuedFor: ids.NoNode},
	}
}

// ID names the partition.
func (r *Replica) ID() ids.Partition { return r.id }

// Log is the replica's records.
func (r *Replica) Log() Log { return r.log }

func (r *Replica) self() ids.Node { return r.set.cfg.Process.Node }

func (r *Replica) name() string { return r.set.State().Name(r.id) }

// Status is a replica at one instant.
type Status struct {
	Partition *metadata.Partition
	Config    *metadata.TopicConfig
	// TombstoneFloor is the offset below which no assigned replica has yet to get a tombstone.
	TombstoneFloor ids.Offset
	Written        int64
	Damaged        bool
	// Forked means that it has committed records that the leader lacks, and so does not follow.
	Forked bool
}

// Status describes the replica.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := Status{Partition: r.part, Config: r.config, Written: r.written, Damaged: r.damagedIn != ids.NoEpoch, Forked: r.forked}
	if r.part.Move == nil {
		st.TombstoneFloor = r.floor
	}
	return st
}

func (r *Replica) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed, r.session = true, Session{}
	if r.tenure != nil {
		r.tenure.end(r.part)
	}
}

// Synced says that more of the log is durable, or that it is damaged.
func (r *Replica) Synced() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if r.noticeDamage(); r.tenure != nil {
		r.tenure.step()
		r.notify(Durable)
	} else if r.accepted {
		r.queue()
	}
}

func (r *Replica) reset(to logstate.Checkpoint) bool { return r.succeeded(r.log.Reset(to)) }

func (r *Replica) succeeded(err error) bool {
	if err != nil {
		r.set.cfg.Logger.Debug("cannot write to a replica", "partition", r.name(), "error", err)
	}
	return err == nil
}

// position describes the log for a Follow or a Pull.
func (r *Replica) position() Position {
	b, epochs := r.log.Bounds(), r.log.Epochs()
	return Position{End: b.End, LastEpoch: epochs.At(b.End - 1), Digest: epochs.Digest(b.End), Purged: b.Purged}
}

// Position describes the log, for an election.
func (r *Replica) Position() Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position()
}

// logStart is where the log starts for clients, which with a shared store is
// not where this replica's part of it does.
func (r *Replica) logStart(b logstate.Bounds) ids.Offset {
	if r.part.Remote != nil {
		return r.part.Remote.Start
	}
	return b.Start
}
