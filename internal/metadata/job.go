package metadata

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// JobID is never used twice, and never 0.
type JobID uint64

// Phase is how far a job has come.
type Phase string

// The phases.
const (
	Waiting   Phase = "waiting"
	Started   Phase = "started"
	Done      Phase = "done"
	Cancelled Phase = "cancelled"
)

// Job is work that moves replicas. The latest of each kind for each node is
// kept after its end, for its receipt.
type Job struct {
	ID    JobID    `json:"id"`
	Kind  JobKind  `json:"kind"`
	Node  ids.Node `json:"node"` // It is NoNode unless the job moves replicas off one.
	Phase Phase    `json:"phase"`
	Options
	// OnStop marks a drain that ends when its node starts again.
	OnStop bool `json:"on_stop,omitempty"`
	// Held is what a drain's node held when it was declared.
	Held []ids.Partition `json:"held,omitempty"`

	Declared time.Time `json:"declared"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// DoneAt is when a drain had finished that was cancelled afterwards, which moves Ended.
	// It serves only the receipt: a snapshot of level 1 may lack it.
	DoneAt time.Time `json:"done_at,omitzero"`
	// BytesTotal is the backlog at the start, and Predicted how long that was to take.
	BytesTotal   int64         `json:"bytes_total,omitempty"`
	Predicted    time.Duration `json:"predicted,omitempty"`
	BytesMoved   int64         `json:"bytes_moved,omitempty"`
	Copies       int           `json:"copies,omitempty"`
	Handovers    int           `json:"handovers,omitempty"`
	LongestPause time.Duration `json:"longest_pause,omitempty"`
	// Fewest is the smallest in-sync set that a moving partition had, or -1.
	Fewest int     `json:"fewest"`
	Events []Event `json:"events,omitempty"`
}

// Options steer a job. Package drain makes them from what an operator gives.
type Options struct {
	Rate             int64         `json:"rate,omitempty"` // It may be units.Unlimited, or 0 for the setting move-rate.
	Within           time.Duration `json:"within,omitempty"`
	At               time.Time     `json:"at,omitzero"`
	MaxLatency       time.Duration `json:"max_latency,omitempty"`
	Exclude          Nodes         `json:"exclude,omitempty"`
	AcceptFewerRacks bool          `json:"accept_fewer_racks,omitempty"`
	Paused           bool          `json:"paused,omitempty"`
	// To, if it is given, has the only nodes that may receive.
	To Nodes `json:"to,omitempty"`
}

// Active reports whether the job has not ended.
func (j *Job) Active() bool { return j.Phase == Waiting || j.Phase == Started }

// Standing reports whether the job is in force. A drain that is done still keeps its node empty.
func (j *Job) Standing() bool {
	drained := j.Kind == KindDrain && j.Phase == Done
	return j.Active() || drained
}

// End returns when the work of a job that is over ended, and whether it was finished.
func (j *Job) End() (at time.Time, finished bool) {
	if !j.DoneAt.IsZero() {
		return j.DoneAt, true
	}
	return j.Ended, j.Phase == Done
}

// Job returns the job with this id, or nil.
func (s *State) Job(id JobID) *Job {
	for _, j := range s.Jobs {
		if j.ID == id {
			return j
		}
	}
	return nil
}

// JobFor returns the latest job of a kind for a node, or nil.
func (s *State) JobFor(kind JobKind, node ids.Node) *Job {
	for _, j := range s.Jobs {
		if j.Kind == kind && j.Node == node {
			return j
		}
	}
	return nil
}

// Moves reports whether a partition is being moved by this job.
func (j *Job) Moves(p *Partition) bool { return p.Move != nil && p.Move.Job == j.ID }

// jobOf returns the job that moves a partition, ready to be edited, or nil.
func (x *tx) jobOf(p *Partition) *Job {
	if p.Move == nil {
		return nil
	}
	return x.editJob(p.Move.Job)
}

// noteCopies keeps the smallest in-sync set of a moving partition for the receipt.
func (x *tx) noteCopies(p *Partition) {
	j := x.jobOf(p)
	if j == nil {
		return
	}
	if j.Fewest < 0 || len(p.ISR) < j.Fewest {
		j.Fewest = len(p.ISR)
	}
}

func (x *tx) noteHandover(p *Partition) {
	j := x.jobOf(p)
	if j != nil {
		j.Handovers++
	}
}
