// Package quorum replicates the cluster's metadata with etcd's raft.
//
// Core holds every decision and has no goroutine, clock, socket or disk, so
// that a simulation can run it. Node is the shell that gives it those, and Log
// is its database. The package does not decide who votes: it carries out the
// Seat commands that it is given.
package quorum

import (
	"fmt"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// electionTicks of silence, and up to as many again, start an election. A leader speaks at every tick.
	electionTicks = 8
	// stallTicks is how long a leader's disk may hang before the leader falls silent, to be replaced.
	stallTicks = 100

	// maxCommand leaves room to change 100,000 partitions at once, and fits a frame.
	maxCommand = 32 << 20
	// maxUncommitted bounds the log of a leader that cannot commit.
	maxUncommitted = 2 * maxCommand
	// A follower that does not answer is sent at most maxInflight messages, of
	// about maxAppend each and maxInflightBytes together.
	maxInflight      = 256
	maxAppend        = 1 << 20
	maxInflightBytes = 16 << 20

	// A snapshot is stored after this many entries or bytes, which bounds both
	// the replay at a start and the entries in memory.
	checkpointEntries = 4096
	checkpointBytes   = 8 << 20
)

// Effects is what a Core wants done.
type Effects struct {
	// Messages may be lost, late or repeated. The fate of each that carries a
	// snapshot must be told to Sent, and so should any other's failure.
	Messages []*pb.Message
	// Writes must each be passed to Written once done, in order.
	Writes   []Write
	Outcomes []Outcome
}

// Core is one member of the quorum. Call Effects after any number of inputs.
// An error from it is final.
//
// Raft goes on while a write is under way, so a slow disk delays commits but
// causes no election. Committed entries queue with the writes. That keeps them
// in order with snapshots, and lets a change of seats wait until its commit is
// durable: a member that forgot it could wait for ever for a voter that has left.
type Core struct {
	self    ids.Member
	raft    *raft.RawNode
	storage storage
	machine machine
	effects Effects
	failure error

	// now counts ticks.
	now uint64

	// term and vote are as they were last queued for writing.
	term, vote uint64
	// unwritten counts the writes that are under way.
	unwritten int
	// stalled counts the ticks for which the oldest of them has had the disk to itself.
	stalled int
	// restored is the index of the newest snapshot received. Raft takes its seats
	// at once, so entries up to there that are still queued must not be applied.
	restored uint64

	// checkpoint is the index of the newest stored snapshot.
	checkpoint      uint64
	checkpointEvery uint64
	outlines        outlines
	// appliedBytes counts the bytes of the entries since the checkpoint.
	appliedBytes int

	// requests and reads are those that have no outcome yet, oldest first.
	requests []*request
	reads    []*read
	// heard holds the tick at which each member last answered this one as its leader.
	heard map[ids.Member]uint64
	haste haste
}

// NewCore resumes from what was stored.
func NewCore(self ids.Member, stored Stored, logger *slog.Logger) (*Core, error) {
	replayed, err := stored.replay(stored.commit())
	if err != nil {
		return nil, err
	}
	c := &Core{
		self:            self,
		machine:         replayed,
		term:            stored.HardState.GetTerm(),
		vote:            stored.HardState.GetVote(),
		checkpoint:      stored.Snapshot.GetMetadata().GetIndex(),
		checkpointEvery: checkpointEntries,
		heard:           map[ids.Member]uint64{},
	}
	c.storage, err = newStorage(stored, c)
	if err != nil {
		return nil, err
	}
	c.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        uint64(self),
		Storage:                   c.storage,
		Applied:                   c.machine.index,
		AsyncStorageWrites:        true,
		ElectionTick:              electionTicks,
		HeartbeatTick:             1,
		PreVote:                   true,
		CheckQuorum:               true,
		StepDownOnRemoval:         true,
		MaxSizePerMsg:             maxAppend,
		MaxInflightMsgs:           maxInflight,
		MaxInflightBytes:          maxInflightBytes,
		MaxUncommittedEntriesSize: maxUncommitted,
		Logger:                    libraryLogger{logger},
	})
	if err != nil {
		return nil, err
	}
	c.hurry(0)
	return c, nil
}

// State is the metadata as applied here, or nil on a joiner that has received none.
func (c *Core) State() *metadata.State { return c.machine.state }

// Tick tells the core that one tick of time has passed.
func (c *Core) Tick() {
	c.now++
	if c.unwritten > 0 {
		c.stalled++
	}
	c.raft.Tick()
	c.campaignIfDue()
}

// Step takes a message from another member. It drops one that is malformed.
func (c *Core) Step(m *pb.Message) {
	if !c.admissible(m) {
		return
	}
	last, _ := c.storage.LastIndex()
	// A leader's heartbeat commits only what this member has acknowledged.
	lostEntries := m.GetType() == pb.MsgHeartbeat && m.GetCommit() > last
	if lostEntries {
		c.fail(fmt.Errorf("%w: it ends at entry %d, but had acknowledged entry %d", ErrDamaged, last, m.GetCommit()))
		return
	}
	if m.GetType() == pb.MsgHeartbeatResp || m.GetType() == pb.MsgAppResp {
		c.heard[ids.Member(m.GetFrom())] = c.now
	}
	_ = c.raft.Step(m) // What raft turns down is as good as lost, and senders allow for loss.
	if m.GetType() == pb.MsgSnap {
		c.collect() // This sets restored before another write can finish.
	}
}

// Sent reports whether a message could be handed to the network.
func (c *Core) Sent(m *pb.Message, ok bool) {
	if !ok {
		c.raft.ReportUnreachable(m.GetTo())
	}
	if m.GetType() == pb.MsgSnap {
		status := raft.SnapshotFailure
		if ok {
			status = raft.SnapshotFinish
		}
		c.raft.ReportSnapshot(m.GetTo(), status)
	}
}

// Effects returns what the inputs since the last call have led to.
func (c *Core) Effects() (Effects, error) {
	c.collect()
	c.pursue()
	c.collect()
	c.settleReads()
	effects := c.effects
	c.effects = Effects{}
	return effects, c.failure
}

// fail keeps the first error, which is final. It ignores nil.
func (c *Core) fail(err error) {
	if c.failure == nil {
		c.failure = err
	}
}

// collect turns what raft has ready into writes and messages.
func (c *Core) collect() {
	for c.failure == nil && c.raft.HasReady() {
		ready := c.raft.Ready()
		for _, read := range ready.ReadStates {
			c.confirmRead(read)
		}
		for _, m := range ready.Messages {
			switch {
			case m.GetTo() == raft.LocalAppendThread:
				c.queue(c.appendWrite(m))
			case m.GetTo() == raft.LocalApplyThread:
				seats := slices.ContainsFunc(m.GetEntries(), func(e *pb.Entry) bool { return e.GetType() != pb.EntryNormal })
				c.queue(Write{Sync: seats, committed: m.GetEntries(), responses: m.GetResponses()})
			case c.stalled < stallTicks || m.GetType() == pb.MsgSnap:
				// A member whose disk hangs falls silent. A snapshot still goes, because raft waits to hear of its fate.
				c.effects.Messages = append(c.effects.Messages, m)
			}
		}
	}
}
