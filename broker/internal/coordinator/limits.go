package coordinator

import "time"

const (
	// maxHold is how long a request waits for its partition to load. Several
	// clients take COORDINATOR_LOAD_IN_PROGRESS as a reason to rejoin, so it is
	// the last resort; but a heartbeat should be answered within the shortest session.
	maxHold = 5 * time.Second
	// maxWaiting bounds the requests of one partition that wait for a load or a
	// write. It is far more than arrive during one healthy write.
	maxWaiting = 1 << 14
	// syncTimeout bounds the check that a misdirected request is not just early.
	syncTimeout = time.Second
	// retryDelay follows a load or a write that failed.
	retryDelay = 250 * time.Millisecond
	// stall is a write so slow that it may have silenced members: their
	// heartbeats are answered in order, and so behind their commits. From
	// then on, only what must be stored waits for the write.
	stall = time.Second
	// writeTimeout is when commits stop waiting too. It is well past the
	// default time in which a silent follower leaves the in-sync set.
	writeTimeout = 45 * time.Second

	// batchBytes is the size after which a write starts another batch.
	batchBytes = 512 << 10
	// readBytes is how much of the log a load holds in memory at a time.
	readBytes = 1 << 20
)
