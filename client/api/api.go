// Package api holds the JSON documents of ebb's HTTP API, which are also what
// the command line prints with --json. It has no behaviour, and both the
// client and the server import it.
//
// Sizes are bytes of record batches as stored, and rates are such bytes a
// second. Lists are never null.
package api

// Problem is something that keeps a cluster from being healthy or a job from
// moving, with what to do about it.
type Problem struct {
	Code ProblemCode `json:"code"`
	// Message is for people. It may have figures in it that change while the problem stays the same.
	Message string `json:"message"`
	// Gist is set only if the message has such figures. It stays the same while they change.
	Gist string `json:"gist,omitempty"`
	// Remedy has no such figures.
	Remedy string `json:"remedy"`
	// Partitions are written topic/index. A long list is cut short, and the
	// message gives the full count.
	Partitions []string `json:"partitions"`
	// Since is when the problem was first seen, as RFC 3339, where that is known.
	Since string `json:"since,omitempty"`
}

// ProblemCode names a kind of problem. Later releases may add codes.
type ProblemCode string

// The kinds of problem.
const (
	NoReceiver      ProblemCode = "no_receiver"       // too few nodes could take a copy
	NoSpace         ProblemCode = "no_space"          // a disk is, or would be, too full
	DiskFilling     ProblemCode = "disk_filling"      // a disk takes writes, but has too little room, or soon will
	Rack            ProblemCode = "rack"              // a partition spans, or would span, too few racks
	ReplicaDown     ProblemCode = "replica_down"      // a replica that is needed is not current
	ReceiverStalled ProblemCode = "receiver_stalled"  // a copy may go on, but does not
	OnlyCopyOffline ProblemCode = "only_copy_offline" // every complete copy is on a node that is down
	DataLost        ProblemCode = "data_lost"         // no complete copy exists any more
	TooSlow         ProblemCode = "too_slow"          // the hardware cannot keep the pace
	LatencyLimit    ProblemCode = "latency_limit"     // the copy is held back by max_latency
	HandoverStalled ProblemCode = "handover_stalled"  // a leadership that should move does not
	NoQuorum        ProblemCode = "no_quorum"         // the metadata quorum is, or would be, lost
	Queued          ProblemCode = "queued"            // another job has its turn
	NodeDown        ProblemCode = "node_down"         // a node that is not drained does not answer
	StoreDown       ProblemCode = "store_down"        // a node cannot use the shared store
	WritesBlocked   ProblemCode = "writes_blocked"    // too few current copies for min.insync.replicas
	SetAside        ProblemCode = "set_aside"         // data that cannot be accounted for is kept for an operator
	Forked          ProblemCode = "forked"            // a copy holds committed records that its leader lacks
	ClockSkew       ProblemCode = "clock_skew"        // a node's clock disagrees with the others
	Unreachable     ProblemCode = "unreachable"       // other nodes cannot dial a node that is up
	Stopping        ProblemCode = "stopping"          // a node was told to stop, and waits for something
	Exhausted       ProblemCode = "exhausted"         // a node is out of descriptors or another resource
	Outdated        ProblemCode = "outdated"          // a node does not support the next cluster level

	TransactionOverdue ProblemCode = "transaction_overdue" // a transaction has been open for longer than any timeout
	ListenerDiffers    ProblemCode = "listener_differs"    // a further listener does not lead to every node

	FileRefused         ProblemCode = "file_refused"         // a node keeps its old certificate, authorities or secret
	CertificateExpiring ProblemCode = "certificate_expiring" // a certificate or an authority expires soon, or has expired
	Transitional        ProblemCode = "transitional"         // a node was started with --transitional
	SecurityDiffers     ProblemCode = "security_differs"     // not every node has taken a step of a change to security
	LockedOut           ProblemCode = "locked_out"           // closing the cluster would lock clients out
)

// Error is the body of every reply that is not a success, with two exceptions. When a drain, a rebalance or a change of
// replicas cannot finish, the 409 carries the Job, in the state JobRefused and with its blockers. When an upgrade
// cannot, it carries the Upgrade, in the state UpgradeBlocked.
type Error struct {
	Message string `json:"error"`
	// Problems give the reasons for a refusal.
	Problems []Problem `json:"problems"`
}

func (e *Error) Error() string { return e.Message }

// Setting is one cluster setting.
type Setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default string `json:"default"`
	// Set tells a value that was chosen from one that follows the default.
	Set  bool   `json:"set"`
	Help string `json:"help"`
}
