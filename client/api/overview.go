package api

// Topic is a topic at a glance.
type Topic struct {
	Name string `json:"name"`
	// Internal marks a topic of ebb's own.
	Internal   bool `json:"internal"`
	Partitions int  `json:"partitions"`
	// Replicas is the replication factor: the smallest, if the partitions differ.
	Replicas int `json:"replicas"`
	// Bytes is the size of one copy on disk. It is null while that of any partition is unknown.
	Bytes           *int64 `json:"bytes"`
	Offline         int    `json:"offline"`
	UnderReplicated int    `json:"under_replicated"`
	// Moving counts the partitions whose replicas are being changed.
	Moving int `json:"moving"`
	// Unknown means that no quorum answers, so the counts are only the last that were known.
	Unknown bool `json:"unknown,omitempty"`
}

// Partition says where a partition is.
type Partition struct {
	Partition int32 `json:"partition"`
	// Leader is -1 while the partition is offline.
	Leader int32 `json:"leader"`
	// Replicas include those that are being added or removed.
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
	Adding   []int32 `json:"adding"`
	Removing []int32 `json:"removing"`
	// EndOffset is the high watermark. It is null, as is Bytes, when no leader answers.
	EndOffset *int64 `json:"end_offset"`
	Bytes     *int64 `json:"bytes"`
	// Unknown means that no quorum answers, so Leader and InSync are only the last that were known.
	Unknown bool `json:"unknown,omitempty"`
}

// Groups are the consumer groups of a cluster.
type Groups struct {
	Groups []Group `json:"groups"`
	// Incomplete means that a coordinator is down or did not answer, and its groups are missing.
	Incomplete bool `json:"incomplete"`
}

// Group is a consumer group at a glance.
type Group struct {
	Name string `json:"name"`
	// Protocol is classic or consumer.
	Protocol string `json:"protocol"`
	// State is Empty or Stable; PreparingRebalance or CompletingRebalance if classic; Assigning or Reconciling if not.
	State       string `json:"state"`
	Members     int    `json:"members"`
	Coordinator int32  `json:"coordinator"`
	// Topics are those that the group has an offset in or subscribes to.
	Topics []Lag `json:"topics"`
}

// Lag is how far a group is behind in one topic.
type Lag struct {
	Topic string `json:"topic"`
	// Records is what the group has yet to read, in all partitions. It is null when the leader of one does not answer.
	Records *int64 `json:"records"`
}

// GroupOffsets is a consumer group with its place in each partition.
type GroupOffsets struct {
	Group
	// Partitions are all those of the group's topics, by topic and number.
	Partitions []GroupOffset `json:"partitions"`
}

// GroupOffset is how far a group has come in one partition.
type GroupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Committed is null if the group has no offset there.
	Committed *int64 `json:"committed"`
	// End is the high watermark. It is null, as is Lag, when no leader answers.
	End *int64 `json:"end"`
	Lag *int64 `json:"lag"`
}
