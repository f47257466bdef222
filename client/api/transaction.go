package api

// Transactions are those of a cluster that have not ended.
type Transactions struct {
	// Transactions are open, or their markers are being written. They are sorted by id.
	Transactions []Transaction `json:"transactions"`
	// Hanging has the oldest first.
	Hanging []HangingTransaction `json:"hanging"`
	// Incomplete means that a coordinator or a partition is offline or did not answer, so that either list may lack some.
	Incomplete bool `json:"incomplete"`
}

// Transaction is a transactional id, with the latest of its transactions.
type Transaction struct {
	ID string `json:"id"`
	// State is Kafka's: Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit or CompleteAbort.
	State          string  `json:"state"`
	ProducerID     int64   `json:"producer_id"`
	ProducerEpoch  int32   `json:"producer_epoch"`
	Coordinator    int32   `json:"coordinator"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
	// AgeSeconds is null unless the transaction is unfinished.
	AgeSeconds *float64 `json:"age_seconds"`
	// Partitions are those of an unfinished transaction, written topic/index.
	Partitions []string `json:"partitions"`
}

// HangingTransaction is open in a partition, and no coordinator will end it there.
type HangingTransaction struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	ProducerID    int64  `json:"producer_id"`
	ProducerEpoch int32  `json:"producer_epoch"`
	// FirstOffset is null for a group's pending offsets, which are in __consumer_offsets.
	FirstOffset *int64  `json:"first_offset"`
	AgeSeconds  float64 `json:"age_seconds"`
}

// OldestTransaction has been open longer than any other, as the partitions that have a leader see it.
type OldestTransaction struct {
	// Partition is written topic/index.
	Partition  string `json:"partition"`
	ProducerID int64  `json:"producer_id"`
	// AgeSeconds counts from when its first batch or offset arrived there, by the nodes' clocks.
	AgeSeconds float64 `json:"age_seconds"`
}

// AbortRequest names either a transactional id, or the producer of a hanging transaction.
type AbortRequest struct {
	ID         string `json:"id,omitempty"`
	ProducerID *int64 `json:"producer_id,omitempty"`
	// Topic and Partition narrow down where the producer's hanging transaction is aborted.
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
}

// Abort is the result of an AbortRequest.
type Abort struct {
	// Aborted is false if the id had nothing open. Nothing has changed then.
	Aborted bool `json:"aborted"`
	// Transaction is the id that was named, as it is afterwards.
	Transaction *Transaction `json:"transaction,omitempty"`
	// Hanging lists where the named producer's transaction was aborted.
	Hanging []HangingTransaction `json:"hanging"`
}
