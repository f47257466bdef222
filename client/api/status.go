package api

// Status is the health of a cluster.
type Status struct {
	// Healthy means a quorum, every partition able to take a write and none
	// short of a current copy, and every node up that is not drained.
	Healthy bool `json:"healthy"`
	// Controller is -1 while there is no quorum. The counts of partitions are then the last that were known.
	Controller                int32      `json:"controller"`
	PartitionsOffline         int        `json:"partitions_offline"`
	PartitionsUnderReplicated int        `json:"partitions_under_replicated"`
	Problems                  []Problem  `json:"problems"`
	Nodes                     []Node     `json:"nodes"`
	Listeners                 []Listener `json:"listeners,omitempty"`
	// Jobs are those that are running or waiting, without their moves.
	Jobs []Job `json:"jobs"`
	// Level is the cluster's level. It is 0 if the node that answers is too old to say.
	Level int `json:"level,omitempty"`
	// UpgradeUnfinished means that some nodes support a higher level. That is no fault.
	UpgradeUnfinished bool `json:"upgrade_unfinished"`
	// OldestTransaction is nil if none is open, and without a quorum. It may be a second or two out of date.
	OldestTransaction *OldestTransaction `json:"oldest_transaction,omitempty"`
}

// Node is one broker. One that is down keeps its last known figures.
type Node struct {
	ID int32 `json:"id"`
	// Address is on the listener that the request has come through, and empty if the node lacks that.
	Address   string    `json:"address"`
	Rack      string    `json:"rack"`
	Up        bool      `json:"up"`
	State     NodeState `json:"state"`
	Voter     bool      `json:"voter"`
	Replicas  int       `json:"replicas"`
	Leaders   int       `json:"leaders"`
	Bytes     int64     `json:"bytes"`
	BytesFree int64     `json:"bytes_free"`
	// Version is the ebb that the node runs, or ran last. It is empty if the node has reported none.
	Version string `json:"version"`
	// Unknown means that there is no quorum, and that the node does not answer the one that was asked. Up is then false.
	Unknown bool `json:"unknown,omitempty"`
}

// Listener is a further port of one node.
type Listener struct {
	Node    int32  `json:"node"`
	Name    string `json:"name"`
	Address string `json:"address"`
	TLS     bool   `json:"tls"`
	// User is whom its Kafka clients are taken for, without a login.
	User string `json:"user,omitempty"`
}

// NodeState is what the operator has asked of a node.
type NodeState string

// The states of a node.
const (
	NodeActive      NodeState = "active"
	NodeMaintenance NodeState = "maintenance"
	NodeStopping    NodeState = "stopping"
	NodeDraining    NodeState = "draining"
	NodeDrained     NodeState = "drained"
)

// Maintenance says how far a node is from being ready for a restart.
type Maintenance struct {
	Node int32 `json:"node"`
	On   bool  `json:"on"`
	// SafeToRestart means that the node leads nothing and that no write would
	// wait for it.
	SafeToRestart bool      `json:"safe_to_restart"`
	LeadersLeft   int       `json:"leaders_left"`
	Blockers      []Problem `json:"blockers"`
}

// RemovalRequest removes several nodes, which are checked together.
type RemovalRequest struct {
	Nodes []int32 `json:"nodes"`
	// AcceptLoss gives up the partitions that have no other complete copy.
	AcceptLoss bool `json:"accept_loss,omitempty"`
}

// Removal is the result of removing a node.
type Removal struct {
	Node int32 `json:"node"`
	// Lost lists the partitions that had no other complete copy, as topic/index.
	Lost []string `json:"lost"`
}

// Client is an application that is connected to a node.
type Client struct {
	ClientID    string `json:"client_id"`
	Host        string `json:"host"`
	Connections int    `json:"connections"`
}
