package quorum

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// readTokenSize is the length of the contexts that reads put on messages: ours, and raft's own on heartbeats.
const readTokenSize = 8

// admissible checks the shape of a message, since raft trusts its input and
// panics on a surprise. It cannot tell a well-formed lie from the truth.
func (c *Core) admissible(m *pb.Message) bool {
	from := m.GetFrom()
	fromAnotherMember := from != uint64(c.self) && from != raft.None && !raft.IsLocalMsgTarget(from)
	if m.GetTo() != uint64(c.self) || !fromAnotherMember {
		return false
	}
	entries, hasTerm := m.GetEntries(), m.GetTerm() != 0
	// A request is forwarded once. Its sender tries again when it learns of the right leader.
	request := !hasTerm && len(entries) == 1 && c.Leader() == c.self
	switch m.GetType() {
	case pb.MsgProp:
		if !request {
			return false
		}
		// A member that can send but not hear repeats itself for ever. Its copies
		// must neither fill the log nor crowd out other changes of seats.
		e, err := openEnvelope(entries[0])
		if err != nil || e.Term != 0 || c.machine.ring.voids(e) {
			return false
		}
		wait := c.mustWait(e.Command)
		return !wait && c.vet(e.Command) == nil
	case pb.MsgReadIndex:
		// A sole voter would answer from a commit index that a power cut may have set back.
		_, leading := c.Leading()
		return request && leading
	case pb.MsgApp:
		for i, entry := range entries {
			inSequence := entry.GetIndex() == m.GetIndex()+1+uint64(i)
			possibleTerm := entry.GetTerm() != 0 && entry.GetTerm() <= m.GetTerm()
			if !inSequence || !possibleTerm {
				return false
			}
		}
		// Index 0 would match an empty log, but every log starts with a snapshot.
		return hasTerm && m.GetIndex() != 0
	case pb.MsgSnap:
		_, err := restore(m.GetSnapshot())
		return hasTerm && err == nil
	case pb.MsgHeartbeatResp:
		possibleContext := len(m.GetContext()) == 0 || len(m.GetContext()) == readTokenSize
		return hasTerm && possibleContext
	case pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgReadIndexResp, pb.MsgTimeoutNow,
		pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp:
		return hasTerm
	}
	return false
}
