package quorum

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// nearEntries is how far behind the commit index a member may be and count
	// as caught up: one round trip's worth on a busy cluster.
	nearEntries = 64
	// staggerTicks separates the early campaigns of two voters, so that they do not split the vote.
	staggerTicks = 2
)

// Leader is the member that leads, as far as this one knows, or 0.
func (c *Core) Leader() ids.Member { return ids.Member(c.raft.BasicStatus().Lead) }

// Leading reports whether this member leads and has applied an entry of its
// own term, and so everything that earlier leaders committed.
func (c *Core) Leading() (term uint64, ok bool) {
	status := c.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || c.machine.term != status.GetTerm() {
		return 0, false
	}
	return status.GetTerm(), true
}

// CaughtUp lists, on the leader, the members that have answered lately and are near the commit index.
func (c *Core) CaughtUp() []ids.Member {
	status := c.raft.BasicStatus()
	if status.RaftState != raft.StateLeader {
		return nil
	}
	var members []ids.Member
	c.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		member := ids.Member(id)
		heard, ok := c.heard[member]
		heardLately := ok && c.now-heard <= electionTicks
		active := member == c.self || heardLately
		near := progress.State == tracker.StateReplicate && progress.Match+nearEntries >= status.GetCommit()
		if active && near {
			members = append(members, member)
		}
	})
	return members
}

// Transfer asks, on the leader, that another voter take over. It may come to nothing.
func (c *Core) Transfer(to ids.Member) {
	if c.Leader() == c.self {
		c.raft.TransferLeader(uint64(to))
	}
}

// Suspect says that a member is plainly dead. If it leads, the election does
// not wait for its timeout. A wrong suspicion is harmless while the other
// voters still hear the leader: they ignore the campaign.
func (c *Core) Suspect(member ids.Member) {
	if member == 0 || member == c.self || member != c.Leader() {
		return
	}
	_ = c.raft.ForgetLeader() // It cannot fail on a follower.
	c.hurry(member)
}

// haste is a schedule of campaigns ahead of the election timeout. They repeat,
// because a voter ignores them until it has itself given up on the old leader.
type haste struct {
	term uint64
	// These are in ticks.
	next, every, until uint64
}

// hurry has the voters campaign in turn, beginning at once. It leaves out the one that is gone.
func (c *Core) hurry(gone ids.Member) {
	voters := slices.DeleteFunc(c.machine.seats().GetVoters(), func(id uint64) bool { return id == uint64(gone) })
	rank := slices.Index(voters, uint64(c.self))
	if rank < 0 {
		return
	}
	c.haste = haste{
		term:  c.raft.BasicStatus().GetTerm(),
		next:  c.now + uint64(rank*staggerTicks),
		every: uint64(len(voters) * staggerTicks),
		until: c.now + electionTicks,
	}
	c.campaignIfDue()
}

// campaignIfDue starts the next campaign of the haste, if there is one and its time has come.
func (c *Core) campaignIfDue() {
	if c.now >= c.haste.until || c.now < c.haste.next {
		return
	}
	status := c.raft.BasicStatus()
	overtaken := status.Lead != raft.None || status.GetTerm() != c.haste.term
	if overtaken {
		c.haste = haste{}
		return
	}
	c.haste.next += c.haste.every
	_ = c.raft.Campaign() // It never fails.
}

// remindSoleVoter follows a refused vote with what is committed, if the candidate
// is the only voter. It can have lost, in a crash, both the commit that left it
// alone and entries that it had sent on. This member would then refuse it for
// ever, and may not campaign itself. An append without entries changes no log,
// and commits only if the receiver holds the entry that it names.
func (c *Core) remindSoleVoter(answer *pb.Message) {
	refusedVote := answer.GetType() == pb.MsgPreVoteResp && answer.GetReject()
	if !refusedVote || c.State() == nil {
		return
	}
	soleVoter := slices.Equal(c.State().Voters, []ids.Member{ids.Member(answer.GetTo())})
	if !soleVoter {
		return
	}
	c.effects.Messages = append(c.effects.Messages, &pb.Message{
		Type:    pb.MsgApp.Enum(),
		From:    answer.From,
		To:      answer.To,
		Term:    answer.Term,
		Index:   new(c.machine.index),
		LogTerm: new(c.machine.term),
		Commit:  new(c.machine.index),
	})
}
