package protocol

import (
	"log/slog"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// Log is a partition's records. Only ReadCopy waits for a disk.
type Log interface {
	Bounds() logstate.Bounds
	Epochs() logstate.Epochs
	CheckProducer(b record.Batch, admitted record.Serial) (logstate.Duplicate, error)
	Checkpoint() logstate.Checkpoint
	Damaged() bool
	Append(logstate.Chunk) error
	AppendCopy(logstate.Chunk) error
	Commit(ids.Offset)
	Truncate(ids.Offset) error
	Reset(logstate.Checkpoint) error
	SetStart(ids.Offset)
	LowerPurged(ids.Offset)
	ForgetProducersAhead()
	// ReadCopy returns a chunk whose Memory the caller releases.
	ReadCopy(from, limit ids.Offset, portion logstate.Portion) (logstate.Chunk, error)
	BytesFrom(ids.Offset) int64
}

// Storage holds a node's logs.
type Storage interface {
	// Open returns a partition's log, which is empty if there was none. It is
	// called again when the topic's settings change.
	Open(ids.Partition, *metadata.TopicConfig) Log
	Partitions() []ids.Partition
	Delete(ids.Partition)
}

// Config connects a Set to its surroundings. The callbacks must not block or
// call the Set.
type Config struct {
	Process metadata.Process
	Storage Storage
	// Doubted is what Set.Doubted said in the node's last process, or every log if the quorum was rebuilt since.
	Doubted []ids.Partition
	// Handed is what Set.AllHanded said in the node's last process, if that stopped cleanly.
	Handed []Handed
	Now    func() time.Time
	Logger *slog.Logger
	// OnSend says that Next has something for a link.
	OnSend func(Link)
	// OnPropose says that Proposals has something.
	OnPropose func()
	// Clogged, if set, reports whether a link is waiting for its peer to take what is sent.
	Clogged func(Link) bool
}
