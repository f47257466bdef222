package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Work is one step that the controller takes on a job. With Job 0 it is a step on the moves
// that have no job.
type Work struct {
	Job JobID     `json:"job,omitempty"`
	At  time.Time `json:"at"`
	// Start begins the job's clock.
	Start    *Start     `json:"start,omitempty"`
	Moves    []Retarget `json:"moves,omitempty"`
	Releases []Release  `json:"releases,omitempty"`
	// Note is an event for the receipt: the Text of a Blockage.
	Note         string        `json:"note,omitempty"`
	LongestPause time.Duration `json:"longest_pause,omitempty"`
	// Finish ends the job, if nothing is left of it.
	Finish bool `json:"finish,omitempty"`
}

// Start is what a job has before it.
type Start struct {
	Bytes     int64         `json:"bytes"`
	Predicted time.Duration `json:"predicted,omitempty"`
}

// Retarget starts a move, or gives one another goal. A nil To undoes it.
type Retarget struct {
	Partition ids.Partition `json:"partition"`
	// Was is the target that the choice was based on.
	Was Nodes `json:"was"`
	To  Nodes `json:"to"`
}

// Release ends a move by dropping the old copies.
type Release struct {
	Partition ids.Partition `json:"partition"`
	Version   uint64        `json:"version"`
	Bytes     int64         `json:"bytes"`
}

func (x *tx) work(c Work) {
	j := &Job{}
	if c.Job != 0 {
		j = x.editJob(c.Job)
		if j == nil || !j.Active() {
			return
		}
	}
	if c.Start != nil && j.Phase == Waiting {
		j.Phase = Started
		j.Started = c.At
		j.BytesTotal = c.Start.Bytes
		j.Predicted = c.Start.Predicted
	}
	if c.Note != "" {
		j.note(c.At, c.Note)
	}
	j.LongestPause = max(j.LongestPause, c.LongestPause)
	for _, m := range c.Moves {
		_ = x.retarget(m, c.Job) // The controller sees what is left, and decides again.
	}
	for _, r := range c.Releases {
		t, p := x.Partition(r.Partition)
		if p == nil || p.Version != r.Version || !j.Moves(p) || !x.Releasable(t, p) {
			continue
		}
		j.Copies += len(p.Adding())
		j.BytesMoved += r.Bytes
		x.change(p.ID, func(p *Partition) {
			p.Replicas = p.Move.To
			p.Move = nil
		})
	}
	if c.Finish && x.Finished(j) {
		j.Phase = Done
		j.Ended = c.At
		x.markNode(j)
	}
}

func (x *tx) retarget(c Retarget, job JobID) *Error {
	t, p := x.Partition(c.Partition)
	switch {
	case p == nil:
		return Errorf(NotFound, "there is no such partition")
	case !slices.Equal(p.Target(), c.Was):
		return Errorf(Stale, "the replicas of %s have changed", x.Name(p.ID))
	case c.To == nil && p.Move == nil:
		return Errorf(NotMoving, "%s is not being moved", x.Name(p.ID))
	case c.To == nil:
		x.undo(p.ID)
		return nil
	}
	if err := x.CheckReplicas(c.To, p.Replicas); err != nil {
		return err
	}
	for _, n := range c.To.Without(c.Was...) {
		if !x.Node(n).Staying() {
			return Errorf(InvalidAssignment, "node %d is leaving and receives nothing", n)
		}
	}
	// An earlier receiver that is needed by now stays until the move is over.
	from := p.Settled()
	replicas := from.With(c.To...)
	if !t.canSpare(p, p.Replicas.Without(replicas...)) {
		return Errorf(Conflict, "%s needs the copy that was being added; let that move finish first", x.Name(p.ID))
	}
	x.change(p.ID, func(p *Partition) {
		p.Replicas = replicas
		p.Move = &Move{From: from, To: c.To, Job: job}
		if slices.Equal(from, c.To) {
			p.Move = nil
		}
	})
	return nil
}

// canSpare reports whether replicas that were being added can go again.
func (t *Topic) canSpare(p *Partition, added Nodes) bool {
	if len(added.Within(p.Complete())) == 0 {
		return true
	}
	return !added.Has(p.Leader) && len(p.ISR.Without(added...)) >= t.MinISR(p)
}

// CanAbandon reports whether a move may be given a goal without this receiver.
func (t *Topic) CanAbandon(p *Partition, receiver ids.Node) bool {
	return t.canSpare(p, Nodes{receiver})
}

// undo takes a move back, unless its new copy is needed by now: because it
// leads, or because the copy that it was to replace is no longer current.
func (x *tx) undo(id ids.Partition) {
	t, p := x.Partition(id)
	standsIn := p.Filled() && len(p.Adding()) > 0 && !p.ISR.HasAll(p.Removing())
	needed := standsIn || !t.canSpare(p, p.Adding())
	x.change(id, func(p *Partition) {
		if needed {
			p.Move = &Move{From: p.Move.From, To: p.Move.To}
		} else {
			p.Replicas = p.Move.From
			p.Move = nil
		}
	})
}

// Stayers are the replicas that a move's release waits for: those that it adds,
// and those that it keeps, unless they are leaving themselves. A move that drops
// a current copy and adds none in its place waits for these too.
func (s *State) Stayers(p *Partition) Nodes {
	if len(p.Removing().Within(p.ISR)) > len(p.Adding()) {
		return p.Move.To
	}
	return p.Move.To.That(func(n ids.Node) bool { return p.Adding().Has(n) || !s.Node(n).Leaving() })
}

// Releasable reports whether a move's old copies may go, as far as the state can tell.
func (s *State) Releasable(t *Topic, p *Partition) bool {
	if p.Move == nil || !p.Move.To.Has(p.Leader) {
		return false
	}
	current := p.ISR.Without(p.Restarted...)
	return current.HasAll(s.Stayers(p)) && len(current.Within(p.Move.To)) >= min(t.MinISRAfterMove(p), len(p.ISR))
}

// MinISRAfterMove is what MinISR will be once a partition's move has ended.
func (t *Topic) MinISRAfterMove(p *Partition) int { return t.MinISR(&Partition{Replicas: p.Move.To}) }

// Concerns reports whether a job has work left on a partition.
func (s *State) Concerns(j *Job, p *Partition) bool {
	switch {
	case j.Moves(p):
		return true
	case j.Kind == KindRescue:
		return s.Stranded(p, j.Node)
	}
	return j.Node != ids.NoNode && p.Replicas.Has(j.Node)
}

// Stranded reports whether a node leads a partition that no other current copy will go on serving.
func (s *State) Stranded(p *Partition, n ids.Node) bool {
	return p.Leader == n && !slices.ContainsFunc(p.ISR, func(o ids.Node) bool { return o != n && s.Node(o).Serving() })
}

// Finished reports whether nothing is left of a job.
func (s *State) Finished(j *Job) bool {
	for _, p := range s.Partitions() {
		if s.Concerns(j, p) {
			return false
		}
	}
	return j.Kind != KindDrain || !s.Votes(s.Node(j.Node))
}
