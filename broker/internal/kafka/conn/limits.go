package kafka

import "time"

// The largest frame that each kind of request may have. A larger one closes the
// connection before any of it is read.
const (
	// Kafka's socket.request.max.bytes, which clients take for granted.
	maxProduceFrame = 100 << 20
	// Requests that list topics, partitions or members: room for 200,000 partitions.
	maxListFrame = 8 << 20
	// Requests that list users or ACLs: some thousands of them, which is one entry of the metadata log.
	maxAccessFrame = 256 << 10
	// Requests with a few short fields. They never wait for shared memory.
	maxSmallFrame = readBufferSize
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
	// Requests that a connection may have unanswered. Idempotent producers keep five.
	maxPipelined = 32
	// Partitions in one Produce or Fetch: ten times what a node is built to hold.
	maxPartitionsPerRequest = 100_000

	// Records in one Fetch response. Larger responses read no faster, and consumers rotate their partitions.
	maxFetchBytes = 16 << 20
	// Records of one partition in one Fetch response: four times what clients ask for by default.
	maxPartitionFetchBytes = 4 << 20

	// Changes of one request that are under way at once, so that they share syncs.
	maxConcurrentChanges = 64

	// How long a request waits for the metadata quorum or for replicas, if it names no time itself.
	defaultTimeout = 15 * time.Second
	// How long a request waits for a leadership that is changing hands, before the client is sent to look again.
	maxHold = 2 * time.Second
	// The same while the answers for other partitions wait behind it. Most handovers take a few milliseconds.
	maxHoldOfOthers = 100 * time.Millisecond
	// Bytes of held batches that a connection's reader sets aside. Past them it stops reading.
	maxHeldBytes = 16 << 20
	// Partitions of one request that wait for their leadership at once.
	maxConcurrentHolds = 256
	// Bad records that one Produce response names.
	maxRecordErrors = 10_000
	// How long a Metadata request waits for a topic that it creates. The client asks again.
	autoCreateTimeout = 2 * time.Second
	// Error messages quote clients' text, which may be as long as a string can be.
	maxErrorMessage = 1024
)

// limits are those that tests lower.
type limits struct {
	connections int
	// Bytes, over all connections, of requests being read or served, and of responses being written.
	// They are apart so that consumers who do not read cannot hold up producers.
	requestBytes, responseBytes int
	// The same for the items that requests list, from their decoding to their answer. No one request may need more.
	decodedBytes int
	// How long a connection may be silent.
	idle time.Duration
	// The same when a new one needs its place.
	crowdedIdle time.Duration
	// How long one frame may take to arrive or to be taken.
	transfer time.Duration
	// How long a connection may sit on memory that others wait for.
	grace time.Duration
}

func defaultLimits() limits {
	return limits{
		connections:   10_000, // each with 128 KiB of its own at most
		requestBytes:  256 << 20,
		responseBytes: 256 << 20,
		decodedBytes:  128 << 20,
		idle:          10 * time.Minute, // Kafka's connections.max.idle.ms; Java closes first, at nine
		crowdedIdle:   30 * time.Second, // clients at work speak more often
		transfer:      2 * time.Minute,  // longer than any client waits for an answer
		grace:         2 * time.Second,
	}
}
