package quorum

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// outline is the machine's snapshot without its data.
func (m *machine) outline() *pb.Snapshot {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(m.index), Term: new(m.term), ConfState: m.seats()}}
}

func (m *machine) snapshot() (*pb.Snapshot, error) {
	snapshot := m.outline()
	return snapshot, m.fill(snapshot)
}

// fill gives an outline its data: the length of the ring, the ring, and the state.
func (m *machine) fill(outline *pb.Snapshot) error {
	receipts, err := json.Marshal(m.ring)
	if err != nil {
		return err
	}
	outline.Data = slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(receipts))), receipts, m.state.Encode())
	return nil
}

// outlines are the machines, by index, whose snapshots a Core has given out
// without their data. A large state takes longer to encode than an election
// takes to begin, so a Node does that off its loop. It can, because neither a
// state nor a receipt ever changes. Without outlines a Core encodes at once.
type outlines map[uint64]*machine

func (c *Core) snapshot() (*pb.Snapshot, error) {
	if c.outlines == nil {
		return c.machine.snapshot()
	}
	c.outlines[c.machine.index] = new(c.machine)
	return c.machine.outline(), nil
}

// source returns the machine that must fill a snapshot, or nil if there is no snapshot or it has its data.
func (o outlines) source(snapshot *pb.Snapshot) *machine {
	if snapshot == nil || snapshot.Data != nil {
		return nil
	}
	return o[snapshot.GetMetadata().GetIndex()]
}
