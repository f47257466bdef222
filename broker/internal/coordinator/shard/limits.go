package shard

import "time"

const (
	// MaxHold is how long a request waits for its partition to load. Several
	// clients take COORDINATOR_LOAD_IN_PROGRESS as a reason to rejoin, so it is
	// the last resort; but a heartbeat should be answered within the shortest session.
	MaxHold = 5 * time.Second
	// MaxWaiting bounds the requests of one partition that wait for a load or a
	// write. It is far more than arrive during one healthy write.
	MaxWaiting = 1 << 14
	// syncTimeout bounds the check that a misdirected request is not just early.
	syncTimeout = time.Second
	// RetryDelay follows a load or a write that failed.
	RetryDelay = 250 * time.Millisecond
	// Stall is how long a write takes that is so slow that it may have silenced clients:
	// their heartbeats are answered in order, and so behind their commits.
	// From then on, only what must be stored waits for the write.
	Stall = time.Second
	// writeTimeout is when commits stop waiting too. It is well past the
	// default time in which a silent follower leaves the in-sync set.
	writeTimeout = 45 * time.Second

	// batchBytes is the size after which a write starts another batch.
	batchBytes = 512 << 10
	// readBytes is how much of the log a load holds in memory at a time.
	readBytes = 1 << 20
)
