package api

// Preview says which records a change of settings would delete at once.
type Preview struct {
	// Bytes and Records are the sums over the topics.
	Bytes   int64 `json:"bytes"`
	Records int64 `json:"records"`
	// Topics are those that would keep less than they do, by name. Some may have nothing to delete yet.
	Topics []TopicPreview `json:"topics"`
}

// TopicPreview is what one topic would lose.
type TopicPreview struct {
	Topic string `json:"topic"`
	// Bytes counts one copy of each record, on the nodes or in the shared store.
	Bytes int64 `json:"bytes"`
	// Records counts offsets, of which compaction and transactions leave some without a record.
	Records int64 `json:"records"`
	// Unknown is how many partitions are left out, since their leader or the shared store did not answer.
	Unknown int `json:"unknown"`
	// Compacted says that compaction would begin. What that deletes is not counted.
	Compacted bool `json:"compacted"`
}
