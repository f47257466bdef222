package membership

import (
	"fmt"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// adoptLevel runs before any part of the node learns of a level, and so before any uses it.
// The identity goes first, since an older release reads it before it touches anything else.
func (m *Membership) adoptLevel(level release.Level) error {
	if !m.joiner.config.Release.Supports(level) {
		return metadata.Unsupported(level, m.joiner.config.Release)
	}
	// A rebuilt quorum may have missed a finish, after which this node may have stored what an older one cannot read.
	m.Transport.SetLevel(max(level, m.joiner.who().Format))
	err := m.joiner.update(func(id *identity) { id.Format = max(id.Format, level) })
	if err == nil {
		err = m.joiner.config.RaiseRecords(level)
	}
	if err != nil {
		return fmt.Errorf("cannot mark the data directory for cluster level %d: %w", level, err)
	}
	return nil
}

// checkLevel fails if another node says that the cluster has outgrown this release.
func (j *Joiner) checkLevel(self peer.Hello, others []peer.Hello) error {
	for _, other := range others {
		if other.Outgrows(self) {
			return metadata.Unsupported(other.Level, j.config.Release)
		}
	}
	return nil
}
