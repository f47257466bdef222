package group

import (
	"math"
	"time"
)

// These have the values of Kafka's defaults, which clients are configured against.
const (
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute
	maxOffsetMetadata = 4096
	sweepInterval     = 10 * time.Minute
)

const (
	// gatherDelay is how long an empty group waits after each newcomer, so that
	// consumers started together share one rebalance. Kafka waits 3 s, which
	// every lone consumer pays before its first record.
	gatherDelay = 200 * time.Millisecond
	// maxGather ends that wait under a steady stream of newcomers.
	maxGather = 3 * time.Second

	// maxNameBytes is the longest string that the protocol's older versions can carry.
	maxNameBytes = math.MaxInt16
	// maxMemberPrefix cuts the client's name short in a member id, which goes with every heartbeat.
	maxMemberPrefix = 255
	// maxProtocols bounds the vote on a protocol. Stock clients offer up to four.
	maxProtocols = 32
	// maxMembers counts ids that were handed out too. A join costs time in proportion to it.
	maxMembers = 5000
	// maxMemberBytes and maxAssignmentBytes bound a group, whose one record must fit
	// the 16 MiB batches of the offsets topic.
	maxMemberBytes     = 8 << 20
	maxAssignmentBytes = 6 << 20
	// maxGroups bounds the memory of one partition's groups, and the time to load them.
	maxGroups = 100_000
)

// maxRetentionMillis is a century. It keeps a client's "for ever" from overflowing into the past.
const maxRetentionMillis = 100 * 365 * 24 * 60 * 60 * 1000
