package quorum

import (
	"bytes"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// recoveryGap skips the indexes that the lost voters may have used, so that no incarnation is given out twice.
const recoveryGap = 1 << 32

// Recovered is what the only voter of a rebuilt quorum starts from: another
// node's state if newer is given, and else this copy. Its entries that are not
// known to be committed count, since they may have been. For outlived, see cluster.State.Recovered.
func (s Stored) Recovered(survivor ids.Member, newer *cluster.State, outlived bool) (Stored, error) {
	m, err := s.replay(s.lastIndex())
	if err != nil {
		return Stored{}, err
	}
	if newer != nil && !s.leadsThrough(newer) {
		m.state = newer
	}
	m.index = max(m.index, m.state.Index) + recoveryGap
	m.term = s.HardState.GetTerm() + 1
	m.state = m.state.Recovered(survivor, outlived)
	return m.stored()
}

// leadsThrough reports whether the entries here pass through a committed state, and so hold at least as much.
func (s Stored) leadsThrough(state *cluster.State) bool {
	if state.Index < s.Snapshot.GetMetadata().GetIndex() {
		return false
	}
	m, err := s.replay(state.Index)
	return err == nil && bytes.Equal(m.state.Encode(), state.Encode())
}
