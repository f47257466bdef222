package quorum

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/metadata"
)

// stopPrefix begins an entry that a node of level 1 must not skip. It cannot parse that, and so stops.
const stopPrefix = "2\n"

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
	if stopsLevel1(e.Command) {
		data = slices.Concat([]byte(stopPrefix), data)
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
		err := proto.Unmarshal(data, &change)
		if err != nil || entry.GetType() != pb.EntryConfChange {
			return e, errors.New("malformed change of seats")
		}
		data = change.GetContext()
	}
	// To skip a command or a field would leave this node with another state than the one that wrote it.
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte(stopPrefix))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil {
		return e, fmt.Errorf("this ebb cannot read it, so a newer one may have written it: %w", err)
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
