package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

const (
	// maxPlans ends a rebalance of a cluster that changes faster than replicas can follow.
	maxPlans = 40
	// freedWithin is how long a node may take to give back the space of the copies that it has dropped, and to say so.
	// A node measures its disk once a second.
	freedWithin = 1500 * time.Millisecond
	// felt is the share of a disk, as one part in so many, from which that space makes a difference to a plan.
	felt = 100
)

// replanning carries a rebalance on for as long as another would find something to do. A plan does not count on the room that
// its own moves free, leaves out the partitions that are short or moving, and has only so much time.
type replanning struct {
	plans int
	// doneAt is when the latest plan was first seen to be done, or zero.
	doneAt time.Time
}

// PlansLater reports whether a new rebalance is declared without its moves. A leadership or an empty partition moves as soon
// as its move is stored, and a plan grows old, so a scheduled rebalance is planned at its start. A controller of level 1 would not do that.
func (v View) PlansLater(o metadata.Options) bool {
	return v.Now.Before(o.At) && v.State.Level.Has(release.Placement)
}

// unplanned reports whether a job is a scheduled rebalance that has yet to get its moves.
func (s *survey) unplanned() bool {
	j := s.job
	scheduled := j.Kind == metadata.KindRebalance && j.Phase == metadata.Waiting && !j.At.IsZero()
	return scheduled && len(s.concerned)+len(s.line.copies) == 0
}

// first returns the moves with which a scheduled rebalance begins, and none for any other job.
func (r *replanning) first(v View, s *survey) []metadata.Retarget {
	if !s.unplanned() || r.plans >= maxPlans {
		return nil
	}
	r.plans++
	return v.Rebalance(s.job.Options).Moves
}

// extend amends a step that would finish a rebalance.
func (r *replanning) extend(v View, j *metadata.Job, work *metadata.Work) {
	if j.Kind != metadata.KindRebalance || !work.Finish || r.plans >= maxPlans {
		r.doneAt = time.Time{}
		return
	}
	if r.doneAt.IsZero() {
		r.doneAt = v.Now
	}
	feelsIt := func(n *metadata.Node) bool { return v.disk(n).sized() && j.BytesMoved > v.disk(n).space()/felt }
	if v.Now.Sub(r.doneAt) < freedWithin && slices.ContainsFunc(v.State.Staying(), feelsIt) {
		// The figures are old, which is good enough only to see that nothing is left, and that room is not why.
		tight := func(n *metadata.Node) bool { return v.disk(n).ease() < j.BytesMoved }
		work.Finish = r.doneAt.Equal(v.Now) && !slices.ContainsFunc(v.State.Staying(), tight) && v.balanced(j.Options)
		return
	}
	r.plans++
	work.Moves = v.Rebalance(j.Options).Moves
	work.Finish = len(work.Moves) == 0
}

func (v View) balanced(o metadata.Options) bool { return len(v.Rebalance(o).Moves) == 0 }
