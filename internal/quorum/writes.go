package quorum

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
)

func (c *Core) appendWrite(m *pb.Message) Write {
	w := Write{Snapshot: m.GetSnapshot(), Entries: m.GetEntries(), responses: m.GetResponses()}
	w.Sync = w.Snapshot != nil || len(w.Entries) > 0
	c.restored = max(c.restored, w.Snapshot.GetMetadata().GetIndex())
	if m.GetTerm() != 0 {
		w.HardState = &pb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}
		w.Sync = w.Sync || m.GetTerm() != c.term || m.GetVote() != c.vote
		c.term, c.vote = m.GetTerm(), m.GetVote()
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
			_ = c.raft.Step(m) // fails only if this member has lost its seat meanwhile
		} else {
			c.effects.Messages = append(c.effects.Messages, m)
			c.remindSoleVoter(m)
		}
	}
	c.fail(c.checkpointIfDue())
}

func (c *Core) absorb(w Write) error {
	if w.Snapshot != nil && !w.KeepTail {
		restored, err := restore(w.Snapshot)
		if err != nil {
			return err
		}
		known := c.machine.index
		c.machine, c.checkpoint, c.appliedBytes = restored, restored.index, 0
		c.settleFromRing(known)
		if err := c.storage.startAt(w.Snapshot); err != nil {
			return err
		}
	}
	for _, entry := range w.committed {
		if entry.GetIndex() <= c.restored {
			continue
		}
		done, err := c.machine.apply(entry)
		if err != nil {
			return err
		}
		c.appliedBytes += len(entry.GetData())
		if done == nil {
			continue
		}
		c.finish(done.receipt.outcome())
		if done.seat != nil {
			if err := c.reseat(*done.seat); err != nil {
				return err
			}
		}
	}
	return c.storage.Append(w.Entries)
}

func (c *Core) reseat(seat metadata.Seat) error {
	if err := c.raft.ApplyConfChange(seatChange(seat)).Equivalent(c.machine.seats()); err != nil {
		return fmt.Errorf("raft and the metadata disagree on the seats: %w", err)
	}
	delete(c.heard, seat.Member)
	c.resendSeats()
	return nil
}
