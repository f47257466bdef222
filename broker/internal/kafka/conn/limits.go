package conn

import (
	"context"
	"time"
)

// The largest frame that each kind of request may have. A larger one closes the
// connection before any of it is read.
const (
	// MaxProduceFrame is Kafka's socket.request.max.bytes, which clients take for granted.
	MaxProduceFrame = 100 << 20
	// MaxListFrame is for requests that list topics, partitions or members. It has room for 200,000 partitions.
	MaxListFrame = 8 << 20
	// MaxAccessFrame is for requests that list users or ACLs: some thousands of them, which is one entry of the metadata log.
	MaxAccessFrame = 256 << 10
	// MaxSmallFrame is for requests with a few short fields. They never wait for shared memory.
	MaxSmallFrame = readBufferSize
	// MaxLoginFrame is all that a stranger can have the node read at once. It never takes shared memory.
	MaxLoginFrame = 4 << 10
)

const (
	// A frame that fits a connection's own buffer is parsed in place. It holds two of Java's default batches.
	readBufferSize = 32 << 10
	// A connection keeps an output buffer of this size for itself; more counts against the node's limit.
	writeBufferSize = 32 << 10
	// A connection's unanswered requests may take this much without waiting for the node's memory.
	ownBytes = 64 << 10
	// A frame that is decoded is charged with this many times its size, for the copies of its fields.
	decodedPerFrameByte = 4
	// A connection may have this many requests unanswered. Idempotent producers keep five.
	maxPipelined = 32
)

const (
	// MaxConcurrentChanges is how many changes of one request are under way at once, so that they share syncs.
	MaxConcurrentChanges = 64
	// DefaultTimeout is how long a request waits for the metadata quorum or for replicas, if it names no time itself.
	DefaultTimeout = 15 * time.Second
)

// Within bounds a request by the time that it names.
func Within(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	if millis <= 0 {
		return context.WithTimeout(ctx, DefaultTimeout)
	}
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}

// Limits are those that tests lower.
type Limits struct {
	Connections int
	// These are the sizes of the budgets in Memory. No one request may need more than DecodedBytes.
	RequestBytes, DecodedBytes, ResponseBytes int
	// Idle is how long a connection may be silent.
	Idle time.Duration
	// CrowdedIdle is the same when a new one needs its place.
	CrowdedIdle time.Duration
	// Transfer is how long one frame may take to arrive or to be taken.
	Transfer time.Duration
	// Grace is how long a connection may sit on memory that others wait for.
	Grace time.Duration
}

// DefaultLimits are those of every node.
func DefaultLimits() Limits {
	return Limits{
		Connections:   10_000, // each with 128 KiB of its own at most
		RequestBytes:  256 << 20,
		DecodedBytes:  128 << 20,
		ResponseBytes: 256 << 20,
		Idle:          10 * time.Minute, // Kafka's connections.max.idle.ms; Java closes first, at nine
		CrowdedIdle:   30 * time.Second, // clients at work speak more often
		Transfer:      2 * time.Minute,  // longer than any client waits for an answer
		Grace:         2 * time.Second,
	}
}
