package api

// LossRequest asks that partitions go on with copies that may lack committed
// records. Those that are neither offline nor forked are left alone.
type LossRequest struct {
	// Topics are given by name. All stands for every topic, in their place.
	Topics []string `json:"topics,omitempty"`
	All    bool     `json:"all,omitempty"`
	// Partition narrows one topic down.
	Partition *int32 `json:"partition,omitempty"`
	// Keep is the node whose copy is kept. Without it, the longest that is up is.
	Keep int32 `json:"keep,omitempty"`
	// DryRun checks, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// Loss is a partition that goes on with what some nodes have of it.
type Loss struct {
	// Partition is written topic/index.
	Partition string `json:"partition"`
	// Keep lists the nodes of which the one with the longest log leads.
	Keep []int32 `json:"keep"`
	// Copies are all that there are. Records that only the others have are given up.
	Copies []Copy `json:"copies"`
}

// Copy is what one node has of a partition.
type Copy struct {
	Node int32 `json:"node"`
	// Bytes is null when the node is down or is no replica.
	Bytes *int64 `json:"bytes"`
}

// Leftover is data that a node has set aside, because nothing accounts for it.
type Leftover struct {
	// What is a directory, a log, or objects in the shared store.
	What  string `json:"what"`
	Bytes int64  `json:"bytes"`
}
