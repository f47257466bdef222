package quorum

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// ringSize is how many requests are remembered. A copy of a request that is
// older than all of them is void, so the size bears on progress, not on safety.
const ringSize = 2048

// secondFormat begins an entry that a node of format 1 must not skip. Such a
// node cannot parse it, and so stops rather than go on with another state.
const secondFormat = "2\n"

// RequestID names a proposal or a read. No two requests in a cluster share one.
type RequestID uint64

// envelope is what a log entry holds. A request may be in the log many times.
type envelope struct {
	ID RequestID `json:"id"`
	// After is an index up to which the proposer knows the request was not applied.
	After uint64 `json:"after"`
	// Term, if set, is the only term in which the entry counts.
	Term    uint64           `json:"term,omitempty"`
	Command metadata.Command `json:"command"`
}

func (e envelope) entry() (*pb.Entry, error) {
	data, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	if len(data) > maxCommand {
		return nil, fmt.Errorf("a metadata change of %d bytes is over the limit of %d", len(data), maxCommand)
	}
	if e.Command.Format() > 1 {
		data = slices.Concat([]byte(secondFormat), data)
	}
	if e.Command.Seat == nil {
		return &pb.Entry{Data: data}, nil
	}
	change := seatChange(*e.Command.Seat)
	change.Context = data
	data, err = proto.Marshal(change)
	return &pb.Entry{Type: pb.EntryConfChange.Enum(), Data: data}, err
}

func seatChange(seat metadata.Seat) *pb.ConfChange {
	kind := pb.ConfChangeRemoveNode
	switch seat.Role {
	case metadata.Voter:
		kind = pb.ConfChangeAddNode
	case metadata.Learner:
		kind = pb.ConfChangeAddLearnerNode
	}
	return &pb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(seat.Member))}
}

func openEnvelope(entry *pb.Entry) (envelope, error) {
	var e envelope
	data, isSeat := entry.GetData(), entry.GetType() != pb.EntryNormal
	if isSeat {
		var change pb.ConfChange
		if entry.GetType() != pb.EntryConfChange || proto.Unmarshal(data, &change) != nil {
			return e, errors.New("malformed change of seats")
		}
		data = change.GetContext()
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte(secondFormat)), &e); err != nil {
		return e, err
	}
	if isSeat != (e.Command.Seat != nil) {
		return e, errors.New("the entry's type does not fit its command")
	}
	return e, nil
}

// isBlank is true of what raft appends for a new leader, or in place of a change of seats that came too early.
func isBlank(entry *pb.Entry) bool {
	return entry.GetType() == pb.EntryNormal && len(entry.GetData()) == 0
}

// receipt keeps a request's outcome, for a proposer that learns of it from a snapshot.
type receipt struct {
	ID      RequestID       `json:"id"`
	Index   uint64          `json:"index"`
	Result  metadata.Result `json:"result,omitzero"`
	Refusal *metadata.Error `json:"refusal,omitempty"`
}

func (r receipt) outcome() Outcome {
	if r.Refusal != nil {
		return Outcome{ID: r.ID, Result: r.Result, Err: r.Refusal}
	}
	return Outcome{ID: r.ID, Result: r.Result}
}

// ring holds a receipt for every request that was applied after Forgotten.
type ring struct {
	Forgotten uint64    `json:"forgotten"`
	Receipts  []receipt `json:"receipts"`
}

func (r *ring) find(id RequestID) (receipt, bool) {
	for i := range r.Receipts {
		if r.Receipts[i].ID == id {
			return r.Receipts[i], true
		}
	}
	return receipt{}, false
}

// voids reports whether a request has been applied, or is so old that it may have been.
func (r *ring) voids(e envelope) bool {
	_, repeated := r.find(e.ID)
	return repeated || e.After < r.Forgotten
}

func (r *ring) add(newest receipt) {
	if len(r.Receipts) >= ringSize {
		r.Forgotten, r.Receipts = r.Receipts[0].Index, r.Receipts[1:]
	}
	r.Receipts = append(r.Receipts, newest)
}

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

func restore(snapshot *pb.Snapshot) (machine, error) {
	m := machine{index: snapshot.GetMetadata().GetIndex(), term: snapshot.GetMetadata().GetTerm()}
	data := snapshot.GetData()
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return m, errors.New("the snapshot is cut short")
	}
	size, data := binary.BigEndian.Uint32(data), data[4:]
	if err := json.Unmarshal(data[:size], &m.ring); err != nil {
		return m, fmt.Errorf("the snapshot's requests: %w", err)
	}
	var err error
	if m.state, err = metadata.Decode(data[size:]); err != nil {
		return m, fmt.Errorf("the snapshot's state: %w", err)
	}
	if err := m.seats().Equivalent(pb.EnsureConfState(snapshot.GetMetadata().GetConfState())); err != nil {
		return m, fmt.Errorf("the snapshot's seats: %w", err)
	}
	return m, nil
}
