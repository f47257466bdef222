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

func (m *machine) apply(entry *pb.Entry) (*effect, error) {
	m.index, m.term = entry.GetIndex(), entry.GetTerm()
	if isBlank(entry) {
		return nil, nil
	}
	e, err := openEnvelope(entry)
	if err != nil {
		return nil, fmt.Errorf("metadata entry %d: %w", m.index, err)
	}
	if m.ring.voids(e) || (e.Term != 0 && e.Term != m.term) {
		return nil, nil
	}
	done := &effect{receipt: receipt{ID: e.ID, Index: m.index}}
	m.state, done.receipt.Result, err = m.state.Apply(m.index, e.Command)
	if err == nil {
		done.seat = e.Command.Seat
	} else if !errors.As(err, &done.receipt.Refusal) {
		return nil, fmt.Errorf("metadata entry %d: %w", m.index, err)
	}
	m.ring.add(done.receipt)
	return done, nil
}

func (m *machine) seats() *pb.ConfState {
	seats := &pb.ConfState{}
	if m.state != nil {
		seats.Voters, seats.Learners = raftIDs(m.state.Voters), raftIDs(m.state.Learners)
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
