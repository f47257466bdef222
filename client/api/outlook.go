package api

// Outlook is what a rebalance would do.
type Outlook struct {
	Nodes   []NodeOutlook `json:"nodes"`
	Changes []Change      `json:"changes"`
	// Partial means that the search ran out of time. The job plans again when these changes are made.
	Partial bool `json:"partial"`
}

// NodeOutlook compares a node before and after a rebalance. Both count the moves of other jobs as made.
type NodeOutlook struct {
	Node   int32 `json:"node"`
	Before Load  `json:"before"`
	After  Load  `json:"after"`
}

// Load is what a node has to carry.
type Load struct {
	Replicas int `json:"replicas"`
	// Leaders counts the partitions that prefer the node as their leader.
	Leaders int   `json:"leaders"`
	Bytes   int64 `json:"bytes"`
	// DiskShare is Bytes as a share, from 0 to 1, of what the node holds and has free. It is 0 if the disk's size is unknown.
	DiskShare float64 `json:"disk_share"`
	// Traffic is the bytes a second that it receives and sends, if each partition has one reader.
	Traffic int64 `json:"traffic"`
}

// Change gives a partition other replicas, or only another leader. The first of each list is the preferred leader.
type Change struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
	// Bytes is what must be copied.
	Bytes  int64  `json:"bytes"`
	Reason Reason `json:"reason"`
}

// Reason is the rule or the aim that a Change serves. Later releases may add reasons.
type Reason string

// The reasons, the weightiest first.
const (
	ForRacks         Reason = "racks"          // the partition's replicas could be in more racks
	ForRoom          Reason = "room"           // a disk has too little room
	ForTopicReplicas Reason = "topic_replicas" // the topic's replicas are uneven
	ForTopicLeaders  Reason = "topic_leaders"  // the topic's leaders are uneven
	ForDisks         Reason = "disks"          // disks are filled to unlike shares
	ForTraffic       Reason = "traffic"        // nodes carry unlike traffic
	ForReplicas      Reason = "replicas"       // nodes have unlike numbers of replicas
	ForLeaders       Reason = "leaders"        // nodes have unlike numbers of leaderships
)
