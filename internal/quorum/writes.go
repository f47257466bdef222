package quorum

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
)

// appendWrite turns raft's request to append into a write.
func (c *Core) appendWrite(m *pb.Message) Write {
	w := Write{Snapshot: m.GetSnapshot(), Entries: m.GetEntries(), responses: m.GetResponses()}
	w.Sync = w.Snapshot != nil || len(w.Entries) > 0
	c.restored = max(c.restored, w.Snapshot.GetMetadata().GetIndex())
	if m.GetTerm() != 0 {
		w.HardState = &pb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}
		w.Sync = w.Sync || m.GetTerm() != c.term || m.GetVote() != c.vote
		c.term = m.GetTerm()
		c.vote = m.GetVote()
	}
	return w
}

func (c *Core) queue(w Write) {
	c.unwritten++
	c.effects.Writes = append(c.effects.Writes, w)
}

// Written reports that the oldest outstanding write is done.
func (c *Core) Written(w Write) {
	c.unwritten--
	c.stalled = 0
	if c.failure != nil {
		return
	}
	if err := c.absorb(w); err != nil {
		c.fail(err)
		return
	}
	for _, m := range w.responses {
		if m.GetTo() == uint64(c.self) {
			_ = c.raft.Step(m) // It fails only if this member has lost its seat meanwhile.
		} else {
			c.effects.Messages = append(c.effects.Messages, m)
			c.remindSoleVoter(m)
		}
	}
	c.fail(c.checkpointIfDue())
}

// absorb takes in what a finished write holds: a snapshot from the leader, committed entries, and new ones.
func (c *Core) absorb(w Write) error {
	fromLeader := w.Snapshot != nil && !w.KeepTail
	if fromLeader {
		if err := c.install(w.Snapshot); err != nil {
			return err
		}
	}
	for _, entry := range w.committed {
		if entry.GetIndex() <= c.restored {
			continue
		}
		if err := c.apply(entry); err != nil {
			return err
		}
	}
	return c.storage.Append(w.Entries)
}

// install replaces the machine with the one in a snapshot.
func (c *Core) install(snapshot *pb.Snapshot) error {
	restored, err := restore(snapshot)
	if err != nil {
		return err
	}
	known := c.machine.index
	c.machine = restored
	c.checkpoint = restored.index
	c.appliedBytes = 0
	c.settleFromRing(known)
	return c.storage.startAt(snapshot)
}

// apply applies a committed entry, and ends the request that it holds.
func (c *Core) apply(entry *pb.Entry) error {
	done, err := c.machine.apply(entry)
	if err != nil {
		return err
	}
	c.appliedBytes += len(entry.GetData())
	if done == nil {
		return nil
	}
	c.finish(done.receipt.outcome())
	if done.seat == nil {
		return nil
	}
	return c.reseat(*done.seat)
}

// reseat tells raft of a change of seats that the metadata has accepted.
func (c *Core) reseat(seat metadata.Seat) error {
	seats := c.raft.ApplyConfChange(seatChange(seat))
	if err := seats.Equivalent(c.machine.seats()); err != nil {
		return fmt.Errorf("raft and the metadata disagree on the seats: %w", err)
	}
	delete(c.heard, seat.Member)
	c.resendSeats()
	return nil
}
