// Package heartbeat is what heartbeats carry: the state of nodes that is too
// fleeting for the metadata log, and the controller's orders to copy. Every
// voter hears all nodes, so a new controller starts with a full Board.
// It does no I/O and has no clock.
package heartbeat

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// Report is one heartbeat.
type Report struct {
	metadata.Process
	// Index is how far the node's replicas have applied the metadata.
	Index   uint64           `json:"index"`
	Figures metadata.Figures `json:"figures"`
	Full    bool             `json:"full,omitempty"`
	// Reserve is the part of Figures.Free at which the node begins to refuse writes.
	Reserve int64 `json:"reserve,omitempty"`
	// Sizes are those that changed since the last report, or with AllSizes all.
	Sizes    []Size `json:"sizes,omitempty"`
	AllSizes bool   `json:"all_sizes,omitempty"`
	// Logs describe the replicas that could be elected and have no leader.
	Logs []Log `json:"logs,omitempty"`
	// Unsound are the replicas that are damaged or have forked.
	Unsound []ids.Partition `json:"unsound,omitempty"`
	// Forked are those of them that hold committed records which their leader lacks.
	Forked []ids.Partition `json:"forked,omitempty"`
	// Strays are the logs that the node keeps, though they are no replica's.
	Strays []ids.Partition `json:"strays,omitempty"`
	// Mark is how far the node's disk has counted, by which an older copy of it is known.
	Mark metadata.Mark `json:"mark,omitempty"`
	// Copies has an entry for each order that the node has.
	Copies []Copy `json:"copies,omitempty"`
	// P99 is the latency of the node's produce requests.
	P99 time.Duration `json:"p99,omitempty"`
	// Reached are the nodes that answer when this one dials them, and Unreached those that have not for Quiet.
	Reached   metadata.Nodes `json:"reached,omitempty"`
	Unreached metadata.Nodes `json:"unreached,omitempty"`
	// StoreTrouble says why the node cannot use the shared store.
	StoreTrouble string           `json:"store_trouble,omitempty"`
	Pause        Pause            `json:"pause,omitzero"`
	Notices      []problem.Notice `json:"notices,omitempty"`
	// Oldest is zero unless a partition that the node leads has an open transaction. So it is never sent at level 1.
	Oldest Transaction `json:"oldest,omitzero"`
}

// Transaction is one that is open in a partition. It has an age and no time, so that the controller's clock plays no part.
type Transaction struct {
	Partition ids.Partition `json:"partition"`
	Producer  int64         `json:"producer"`
	Age       time.Duration `json:"age"`
}

// Size is how much of a replica is not in the shared store and, on its leader, how fast producers add to it.
type Size struct {
	Partition ids.Partition `json:"partition"`
	Bytes     int64         `json:"bytes,omitempty"`
	Rate      int64         `json:"rate,omitempty"`
}

// Log is a candidate's log during a leaderless epoch.
type Log struct {
	Partition ids.Partition `json:"partition"`
	Epoch     ids.Epoch     `json:"epoch"`
	LastEpoch ids.Epoch     `json:"last_epoch"`
	End       ids.Offset    `json:"end"`
}

// Order has a receiver copy until no more than Leave bytes are left at the
// source. It says where to stand, not how far to go, so repeating or losing
// one does no harm. With Leave 0 the receiver finishes, and follows the leader.
type Order struct {
	Partition ids.Partition `json:"partition"`
	Source    ids.Node      `json:"source"`
	Leave     int64         `json:"leave,omitempty"`
	// Grain is how far the copy may go past that, rather than take a stored table apart.
	Grain int64 `json:"grain,omitempty"`
}

// Copy is how far a receiver has come with an Order.
type Copy struct {
	Partition ids.Partition `json:"partition"`
	Left      int64         `json:"left"` // It is -1 before the source has said.
	Trouble   string        `json:"trouble,omitempty"`
	// Arriving is how much of a chunk that is slow to come is here already.
	Arriving int64 `json:"arriving,omitempty"`
}

// Pause is the longest that a node held writes for a job's handovers.
type Pause struct {
	Job     metadata.JobID `json:"job"`
	Longest time.Duration  `json:"longest"`
}
