package quorum

import (
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
)

// Stored is what a member has on its disk. The zero value is a joiner's.
type Stored struct {
	HardState *pb.HardState
	Snapshot  *pb.Snapshot
	Entries   []*pb.Entry // those after the snapshot
}

// Write is one atomic change to what is Stored. Writes reach the disk in order.
type Write struct {
	// Snapshot, if set, replaces the entries up to its index, and the later ones too unless KeepTail is set.
	Snapshot *pb.Snapshot
	KeepTail bool
	// Entries replace all from the index of the first one upward.
	Entries   []*pb.Entry
	HardState *pb.HardState // nil if unchanged
	// Sync says that this write and all before it must survive a power cut before Written is called.
	Sync bool

	// source, on a Node, is the machine that has yet to fill the Snapshot.
	source *machine
	// committed are the entries to apply, and responses the messages to pass on, once the write is done.
	committed []*pb.Entry
	responses []*pb.Message
}

// Founding is what the only member of a new cluster starts from.
func Founding(state *metadata.State) (Stored, error) {
	return machine{index: max(state.Index, 1), term: 1, state: state}.stored()
}

func (m machine) stored() (Stored, error) {
	snapshot, err := m.snapshot()
	return Stored{Snapshot: snapshot, HardState: &pb.HardState{Term: new(m.term), Commit: new(m.index)}}, err
}

func (s Stored) commit() uint64 {
	return max(s.HardState.GetCommit(), s.Snapshot.GetMetadata().GetIndex())
}

func (s Stored) lastIndex() uint64 {
	return s.Snapshot.GetMetadata().GetIndex() + uint64(len(s.Entries))
}

// replay applies the entries up to an index.
func (s Stored) replay(upTo uint64) (machine, error) {
	var m machine
	lacksBeginning := s.Snapshot == nil && len(s.Entries) > 0
	if upTo > s.lastIndex() || lacksBeginning {
		return m, fmt.Errorf("%w: entries up to %d are missing", ErrDamaged, upTo)
	}
	if s.Snapshot == nil {
		return m, nil
	}
	m, err := restore(s.Snapshot)
	if err != nil {
		return m, err
	}
	for _, entry := range s.Entries[:upTo-m.index] {
		if _, err := m.apply(entry); err != nil {
			return m, err
		}
	}
	return m, nil
}

// storage is raft's view of the log: the entries that have been written, and
// snapshots made on demand, since raft ignores one that lacks its receiver.
type storage struct {
	*raft.MemoryStorage
	hardState *pb.HardState
	core      *Core
}

func newStorage(stored Stored, core *Core) (storage, error) {
	hardState := &pb.HardState{
		Term:   new(stored.HardState.GetTerm()),
		Vote:   new(stored.HardState.GetVote()),
		Commit: new(stored.commit()),
	}
	s := storage{MemoryStorage: raft.NewMemoryStorage(), hardState: hardState, core: core}
	if stored.Snapshot != nil {
		if err := s.startAt(stored.Snapshot); err != nil {
			return s, err
		}
	}
	return s, s.Append(stored.Entries)
}

func (s storage) startAt(snapshot *pb.Snapshot) error {
	return s.ApplySnapshot(&pb.Snapshot{Metadata: snapshot.GetMetadata()})
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return s.hardState, s.core.machine.seats(), nil
}

func (s storage) Snapshot() (*pb.Snapshot, error) { return s.core.snapshot() }
