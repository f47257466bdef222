package quorum

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// machine is everything that follows from the log up to index, and so is the same on every member.
type machine struct {
	index, term uint64
	state       *metadata.State // nil until a joiner has received its first snapshot
	ring        ring
}

// effect is what applying one entry did, if it counted.
type effect struct {
	receipt receipt
	seat    *metadata.Seat // set if the seats changed
}

// apply applies one entry. It returns nil for one that is blank or void.
func (m *machine) apply(entry *pb.Entry) (*effect, error) {
	m.index = entry.GetIndex()
	m.term = entry.GetTerm()
	if isBlank(entry) {
		return nil, nil
	}
	e, err := openEnvelope(entry)
	if err != nil {
		return nil, fmt.Errorf("metadata entry %d: %w", m.index, err)
	}
	missedItsTerm := e.Term != 0 && e.Term != m.term
	if m.ring.voids(e) || missedItsTerm {
		return nil, nil
	}
	done := &effect{receipt: receipt{ID: e.ID, Index: m.index}}
	m.state, done.receipt.Result, err = m.state.Apply(m.index, e.Command)
	refusal, refused := errors.AsType[*metadata.Error](err)
	switch {
	case err == nil:
		done.seat = e.Command.Seat
	case refused:
		done.receipt.Refusal = refusal
	default:
		return nil, fmt.Errorf("metadata entry %d: %w", m.index, err)
	}
	m.ring.add(done.receipt)
	return done, nil
}

func (m *machine) seats() *pb.ConfState {
	seats := &pb.ConfState{}
	if m.state != nil {
		seats.Voters = raftIDs(m.state.Voters)
		seats.Learners = raftIDs(m.state.Learners)
	}
	return pb.EnsureConfState(seats)
}

func raftIDs(members []ids.Member) []uint64 {
	out := make([]uint64, len(members))
	for i, member := range members {
		out[i] = uint64(member)
	}
	slices.Sort(out)
	return out
}
