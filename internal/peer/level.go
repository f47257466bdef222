package peer

import (
	"fmt"

	"github.com/ebb/ebb/internal/release"
)

// SetLevel tells the transport the cluster's level. From then on it talks to no node that does not support it.
func (t *Transport) SetLevel(level release.Level) { t.level.Store(int64(level)) }

// Self is what this end says of itself.
func (t *Transport) Self() Hello {
	self := t.self
	self.Level = release.Level(t.level.Load())
	self.Demands = t.security.Demands()
	return self
}

// Outgrows reports whether the sender's cluster is at a level above all that another node supports.
func (h Hello) Outgrows(other Hello) bool { return !other.Release.Supports(h.Level) }

func outgrown(cluster, outdated Hello) string {
	return fmt.Sprintf("the cluster is at level %d, which the ebb at %s does not support: upgrade it", cluster.Level, outdated.Address)
}
