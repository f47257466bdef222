package quorum

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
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

// restore reads a snapshot that fill has written.
func restore(snapshot *pb.Snapshot) (machine, error) {
	m := machine{index: snapshot.GetMetadata().GetIndex(), term: snapshot.GetMetadata().GetTerm()}
	data := snapshot.GetData()
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return m, errors.New("the snapshot is cut short")
	}
	size := binary.BigEndian.Uint32(data)
	data = data[4:]
	if err := json.Unmarshal(data[:size], &m.ring); err != nil {
		return m, fmt.Errorf("the snapshot's requests: %w", err)
	}
	var err error
	m.state, err = metadata.Decode(data[size:])
	if err != nil {
		return m, fmt.Errorf("the snapshot's state: %w", err)
	}
	if err := m.seats().Equivalent(pb.EnsureConfState(snapshot.GetMetadata().GetConfState())); err != nil {
		return m, fmt.Errorf("the snapshot's seats: %w", err)
	}
	return m, nil
}

// checkpointIfDue stores a snapshot once enough has been applied. It keeps the entries since the previous checkpoint in
// memory, so that a member that is a little behind needs no snapshot.
func (c *Core) checkpointIfDue() error {
	due := c.machine.index-c.checkpoint >= c.checkpointEvery || c.appliedBytes >= checkpointBytes
	if !due || c.machine.index < c.restored {
		return nil
	}
	snapshot, err := c.snapshot()
	if err != nil {
		return err
	}
	c.queue(Write{Snapshot: snapshot, source: c.outlines.source(snapshot), KeepTail: true, Sync: true})
	err = c.storage.Compact(c.checkpoint)
	if err != nil && !errors.Is(err, raft.ErrCompacted) {
		return err
	}
	c.checkpoint = c.machine.index
	c.appliedBytes = 0
	return nil
}
