package consumer

import "time"

const (
	// beatInterval is that of classic consumers at their defaults. A clean stop waits so long to send every member on.
	beatInterval = 3 * time.Second
	// waitingInterval is for a member that has partitions to come. Nobody reads those between their release and its next heartbeat.
	waitingInterval = 500 * time.Millisecond

	// restPerThousand is how long the assignor rests for each thousand partitions and subscribed topics that it has
	// gone through. When a large group starts, its newcomers then share a run, and other groups get their turn.
	restPerThousand = 10 * time.Millisecond

	maxMembers = 5000
	// maxMemberBytes keeps a member's record within the 16 MiB batches of the offsets topic.
	maxMemberBytes = 8 << 20
	maxGroupBytes  = 64 << 20
	// maxTopics bounds the names that the assignor looks up, under its shard's lock.
	maxTopics = 200_000
	// perTopic is about what a subscribed topic takes in a record, besides its name.
	perTopic = 32

	// maxTextBytes is the longest text that the classic protocol can carry, to which a group may go back.
	maxTextBytes = 1<<15 - 1
)
