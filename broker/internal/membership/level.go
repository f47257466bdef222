package membership

import (
	"fmt"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// adoptLevel runs before any part of the node learns of a level, and so before any uses it.
func (m *Membership) adoptLevel(level release.Level) error {
	if !m.joiner.config.Release.Supports(level) {
		return metadata.Unsupported(level, m.joiner.config.Release)
	}
	// A rebuilt quorum may have missed a finish, after which this node may have stored what an older one cannot read.
	m.Transport.SetLevel(max(level, m.joiner.who().level()))
	err := m.joiner.log.WithRoom(func() error { return m.joiner.markDirectory(level) })
	if err != nil {
		return fmt.Errorf("cannot mark the data directory for cluster level %d: %w", level, err)
	}
	return nil
}

// markDirectory writes the identity first, since an older release reads that before it touches anything else.
func (j *Joiner) markDirectory(level release.Level) error {
	err := j.update(func(id *identity) {
		if level > id.level() {
			id.Format = level
			id.Barred = false
		}
	})
	if err != nil {
		return err
	}
	return j.config.RaiseRecords(level)
}

// checkLevel fails if the cluster has outgrown this release, or if an older one has rebuilt its quorum since this node saw a finish.
func (j *Joiner) checkLevel(self peer.Hello, others []peer.Hello) error {
	level := j.who().level()
	for _, other := range others {
		switch {
		case other.Outgrows(self):
			return metadata.Unsupported(other.Level, j.config.Release)
		case !other.Release.Supports(level) && j.rebuiltWithout(other):
			return fmt.Errorf("this node is at cluster level %d, but the quorum was rebuilt, and node %d runs an ebb that does not support "+
				"that level; restart node %[2]d with this ebb, then start this node, and run `ebb upgrade finish` again", level, other.Node)
		}
	}
	return nil
}

// rebuiltWithout reports whether another node is part of a rebuilt quorum whose metadata this node does not have.
func (j *Joiner) rebuiltWithout(other peer.Hello) bool {
	if j.log.State() != nil {
		return other.Generation > j.log.Generation()
	}
	return other.Generation > 0
}

// Lacks reports whether the directory belongs to a cluster whose level lacked a feature when the node last ran.
func (j *Joiner) Lacks(feature release.Feature) bool {
	id := j.who()
	return id.Cluster != "" && !id.level().Has(feature)
}
