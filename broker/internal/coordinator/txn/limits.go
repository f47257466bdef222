package txn

import "time"

// These have the values of Kafka's defaults, which clients are configured against.
const (
	MaxTimeout = 15 * time.Minute
	idleExpiry = 7 * 24 * time.Hour
)

const (
	// MaxIDBytes and maxIDs bound the memory of one partition's ids, and the time to load them.
	// Past maxIDs those that have been idle longest are forgotten. Flink, for one, takes a new id for each checkpoint.
	MaxIDBytes = 1024
	maxIDs     = 100_000
	// maxPartitions bounds those of all its unfinished transactions together.
	maxPartitions = 1_000_000
	// maxHeld bounds the requests that wait for one transaction's markers. A producer has one for each node that it writes to.
	maxHeld = 256

	// grace is the least time that a transaction has left when a coordinator takes it over.
	grace = 5 * time.Second
	// completeWithin is how long the record of a completion waits for another write to share.
	completeWithin = 250 * time.Millisecond
	sweepInterval  = 10 * time.Minute
)
