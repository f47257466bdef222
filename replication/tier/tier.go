// Package tier keeps the history of logs in a shared store: an S3-compatible
// bucket or a directory.
//
// A Store writes and reads immutable objects, and the metadata says which of
// them count. Access is a node's hold on the Store, through which clients read.
// The Archiver uploads and expires the records of the partitions that the node
// leads. Account and Retention make its decisions, and are pure.
package tier

import (
	"iter"
	"log/slog"

	"github.com/ebb/ebb/internal/clock"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
	"github.com/ebb/ebb/storage"
)

// Config is what an Access and an Archiver work with.
type Config struct {
	Node      ids.Node
	Replicas  Replicas
	Metadata  *quorum.Node
	Transport *peer.Transport
	Clock     *clock.Clock
	Notices   *problem.Notices
	Logger    *slog.Logger
}

// Replicas are those of this node.
type Replicas interface {
	All() iter.Seq2[*protocol.Replica, *storage.Log]
	// Lull is nil unless nothing is happening to them.
	Lull() *protocol.Lull
	// State is the metadata that the replicas have taken in last.
	State() *metadata.State
	// CatchUp has them take in the latest that the node has.
	CatchUp() *metadata.State
}
