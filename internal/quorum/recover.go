package quorum

import (
	"bytes"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// recoveryGap skips the indexes that the lost voters may have used, so that no incarnation is given out twice.
const recoveryGap = 1 << 32

// Recovered is what the only voter of a rebuilt quorum starts from: another
// node's state if newer is given, and else this copy. Its entries that are not
// known to be committed count, since they may have been. For outlived, see metadata.State.Recovered.
func (s Stored) Recovered(survivor ids.Member, newer *metadata.State, outlived bool) (Stored, error) {
	committed, own := s.commit(), newer == nil
	if newer != nil && s.leadsThrough(newer) {
		committed = max(committed, newer.Index)
		own = true
	}
	m, err := s.replay(committed)
	if err == nil {
		err = m.applyDoubtful(s.Entries[committed-s.Snapshot.GetMetadata().GetIndex():])
	}
	if err != nil {
		return Stored{}, err
	}
	if !own {
		m.state = newer
	}
	m.index = max(m.index, m.state.Index) + recoveryGap
	m.term = s.HardState.GetTerm() + 1
	m.state = m.state.Recovered(survivor, outlived)
	return m.stored()
}

// applyDoubtful applies entries that may or may not have been committed. It leaves
// out changes to the shared store: an upload that lost to another has been deleted
// since, and would displace the one that has the records. Leaders list uploads again.
func (m *machine) applyDoubtful(entries []*pb.Entry) error {
	for _, entry := range entries {
		if e, err := openEnvelope(entry); err == nil && e.Command.Archive != nil {
			m.index = entry.GetIndex()
			continue
		}
		if _, err := m.apply(entry); err != nil {
			return err
		}
	}
	return nil
}

// leadsThrough reports whether the entries here pass through a committed state, and so hold at least as much.
func (s Stored) leadsThrough(state *metadata.State) bool {
	if state.Index < s.Snapshot.GetMetadata().GetIndex() {
		return false
	}
	m, err := s.replay(state.Index)
	return err == nil && bytes.Equal(m.state.Encode(), state.Encode())
}
