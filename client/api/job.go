package api

import "time"

// JobOptions steer a drain or a rebalance. A field that is left out keeps its
// value in a job that exists, and takes its default in a new one. Sizes and
// durations are written as on the command line.
type JobOptions struct {
	// Rate is how fast the backlog shrinks, such as "50MiB/s" or "unlimited".
	Rate string `json:"rate,omitempty"`
	// Within picks the rate that ends the job this long after its start.
	Within string `json:"within,omitempty"`
	// At schedules the start. A time that passed more than a minute ago is refused.
	At time.Time `json:"at,omitzero"`
	// MaxLatency slows the copy while the p99 of produce requests is above
	// it. "0" takes the limit away.
	MaxLatency string `json:"max_latency,omitempty"`
	// Exclude lists nodes that receive nothing. An empty list clears it.
	Exclude []int32 `json:"exclude,omitzero"`
	// To lists the only nodes that may receive a drain's replicas. An empty list clears it.
	To []int32 `json:"to,omitzero"`
	// AcceptFewerRacks lets a partition end up in fewer racks than it is in now.
	AcceptFewerRacks bool `json:"accept_fewer_racks,omitempty"`
	// Paused pauses or resumes the job.
	Paused *bool `json:"paused,omitempty"`
	// DryRun plans and checks, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Expect, if given, names the job of each node that the request is about. It is refused if one has changed.
	Expect []Expectation `json:"expect,omitzero"`
}

// Expectation is the job that an action is meant for, as its status showed it.
type Expectation struct {
	// Node is ignored for a rebalance.
	Node int32 `json:"node,omitempty"`
	// ID is left out only with the state JobNone.
	ID uint64 `json:"id,omitempty"`
	// State takes scheduled, queued, running and blocked for one, since a job goes between them by itself.
	State JobState `json:"state"`
}

// CancelRequest cancels drains or a rebalance: all that it names, or none if one has changed.
type CancelRequest struct {
	Kind   JobKind       `json:"kind"`
	Expect []Expectation `json:"expect"`
}

// DrainRequest drains several nodes, which are checked together and emptied
// one after another.
type DrainRequest struct {
	Nodes []int32 `json:"nodes,omitempty"`
	// Rack stands for every node that is in it now, in the place of Nodes.
	Rack string `json:"rack,omitempty"`
	JobOptions
}

// Job is a drain, or other work that moves replicas. A dry run lists all Moves and Thin, and a status the first 1,000.
type Job struct {
	Kind JobKind `json:"kind"`
	// Node is the node that is being emptied, or -1.
	Node  int32    `json:"node"`
	State JobState `json:"state"`
	// SafeToStop means that the node's drain is declared, that it holds no
	// replica, leadership or vote, and that no partition it held is short of a
	// current copy. It is worked out afresh for each reply.
	SafeToStop bool  `json:"safe_to_stop"`
	BytesTotal int64 `json:"bytes_total"`
	BytesLeft  int64 `json:"bytes_left"`
	// RateLimit is null when there is none.
	RateLimit *int64 `json:"rate_limit"`
	// Rate is how fast the backlog has been shrinking lately.
	Rate int64 `json:"rate"`
	// LiveRate is what producers add to the partitions that are still to be
	// moved. It is copied on top of Rate.
	LiveRate int64 `json:"live_rate"`
	// ETASeconds is null when it is not known.
	ETASeconds *float64 `json:"eta_seconds"`
	// StartsAt is the time that the job is scheduled for, until it has started.
	StartsAt time.Time `json:"starts_at,omitzero"`
	// WithinSeconds is the time that the job was given to finish within, and Deadline its end once the job has started.
	WithinSeconds float64   `json:"within_seconds,omitempty"`
	Deadline      time.Time `json:"deadline,omitzero"`
	// MaxLatencySeconds is the p99 of produce requests above which the copy is slowed.
	MaxLatencySeconds float64 `json:"max_latency_seconds,omitempty"`

	ReplicasLeft int       `json:"replicas_left"`
	LeadersLeft  int       `json:"leaders_left"`
	Moves        []Move    `json:"moves"`
	Blockers     []Problem `json:"blockers"`
	// Receivers are the nodes that the remaining moves go to.
	Receivers []Receiver `json:"receivers"`
	// Thin lists the partitions, as topic/index, that are short of a current
	// copy or have just one. They go first.
	Thin []string `json:"thin"`
	// Clients are still connected to the node.
	Clients []Client `json:"clients"`
	// ID is never used twice. It is 0 where there is no job, and in the plan for a new one.
	ID uint64 `json:"id,omitempty"`
	// Receipt is null until the job is done or cancelled.
	Receipt *Receipt `json:"receipt"`
	// Outlook is there only in the dry run of a new rebalance.
	Outlook *Outlook `json:"outlook,omitempty"`
}

// JobKind says why replicas move.
type JobKind string

// The kinds of job.
const (
	KindDrain     JobKind = "drain"
	KindRepair    JobKind = "repair"    // a node has been away too long, or was removed
	KindRescue    JobKind = "rescue"    // a stopping node holds a sole current copy
	KindRebalance JobKind = "rebalance" // replicas and leaderships are evened out
	KindRelief    JobKind = "relief"    // disks are filling, and others have room
	KindReassign  JobKind = "reassign"  // replicas were chosen by hand, or their number changed
)

// JobState is where a job stands.
type JobState string

// The states of a job.
const (
	JobNone      JobState = "none"
	JobPlanned   JobState = "planned" // a feasible dry run
	JobRefused   JobState = "refused"
	JobScheduled JobState = "scheduled"
	JobQueued    JobState = "queued"
	JobRunning   JobState = "running"
	JobPaused    JobState = "paused"
	JobBlocked   JobState = "blocked"
	JobDone      JobState = "done"
	JobCancelled JobState = "cancelled"
)

// Move is one copy that is still to be made.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	To        int32  `json:"to"`
	BytesLeft int64  `json:"bytes_left"`
}

// Receiver is a node that a job copies to.
type Receiver struct {
	Node      int32 `json:"node"`
	Replicas  int   `json:"replicas"`
	BytesLeft int64 `json:"bytes_left"`
	// DiskUseAfter is the share of its disk, from 0 to 1, that will be in use.
	DiskUseAfter float64 `json:"disk_use_after"`
}

// Receipt is the record of a job that has ended.
type Receipt struct {
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	// Finished is false for a job that was cancelled halfway. To return a drained node to service does not change it.
	Finished bool `json:"finished"`
	// NeverStarted marks a job that was cancelled before it started. Nothing has moved, and Started is the same as Ended.
	NeverStarted bool `json:"never_started,omitempty"`
	// PredictedSeconds is null for a job without a rate limit that ended or stopped before its speed was measured.
	PredictedSeconds *float64 `json:"predicted_seconds"`
	ActualSeconds    float64  `json:"actual_seconds"`
	Bytes            int64    `json:"bytes"`
	CopiesVerified   int      `json:"copies_verified"`
	Handovers        int      `json:"handovers"`
	// LongestPauseSeconds is the longest that a handover held writes back.
	LongestPauseSeconds float64 `json:"longest_pause_seconds"`
	// FewestCurrentCopies is the smallest in-sync set that any of the job's
	// partitions had while it ran. It is 0 if none moved.
	FewestCurrentCopies int     `json:"fewest_current_copies"`
	Events              []Event `json:"events"`
}

// Event is a pause, block or change of rate in the course of a job.
type Event struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

// ReplicationFactor is the body that changes how many replicas a topic has.
type ReplicationFactor struct {
	Replicas int `json:"replicas"`
}

// ResizeRequest changes how many replicas several topics have, for all or for none.
type ResizeRequest struct {
	Topics   []string `json:"topics"`
	Replicas int      `json:"replicas"`
	// DryRun plans and checks, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}
