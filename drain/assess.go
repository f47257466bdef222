package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// assessment is one step's look at a job: what can go on, and what cannot and why.
type assessment struct {
	View
	// ready copies can go on. Troubled ones are ordered, and fail.
	ready, troubled []copying
	releases        []metadata.Release
	finish          bool

	blockers problem.List
	// moving means that something of the job can go on.
	moving     bool
	old, waits map[ids.Partition]wait
	grants     map[grantKey]grant // of the step before
}

// wait is a stay at a step that should take no time.
type wait struct {
	since time.Time
	// index is of the state in which the step became possible, or 0.
	index uint64
}

func (r *jobMemory) assess(v View) *assessment {
	j := r.job
	a := &assessment{View: v, moving: len(r.moves) > 0, old: r.waits, waits: map[ids.Partition]wait{}, grants: r.grants}
	for _, c := range r.copies {
		a.checkCopy(c)
	}
	for _, p := range r.concerned {
		if j.Moves(p) && p.Filled() {
			a.checkRelease(p)
		}
	}
	if len(r.concerned) == 0 && j.ID != 0 && !v.idle(j) {
		a.checkEnd(j)
	}
	r.waits = a.waits
	r.setBlockers(v.Now, slices.Concat(r.refused, a.blockers.Problems()))
	r.blocked = !a.moving && len(r.concerned)+len(r.blockers) > 0
	return a
}

func (a *assessment) checkCopy(c copying) {
	if cause, stuck := a.obstacle(c); stuck {
		a.blockers.Add(cause, a.State, c.ID)
		return
	}
	_, ordered := a.Board.Node(c.to).Copy(c.ID)
	if cause, stuck := a.trouble(c); stuck {
		a.blockers.Add(cause, a.State, c.ID)
		if ordered && !c.planned {
			a.troubled = append(a.troubled, c)
		}
		return
	}
	unanswered := a.grants[c.key()].unanswered
	if !ordered && !c.planned && !unanswered.IsZero() && a.Now.Sub(unanswered) > patience {
		a.blockers.Add(deaf(c.to), a.State, c.ID)
		a.troubled = append(a.troubled, c)
		return
	}
	a.ready = append(a.ready, c)
	if a.copied(c) && a.overdue(a.wait(c.ID, false)) && a.trend(c.Partition, c.to) != gaining {
		a.blockers.Add(a.cannotJoin(c), a.State, c.ID)
	} else {
		a.moving = true
	}
}

func (a *assessment) checkRelease(p *metadata.Partition) {
	w := a.wait(p.ID, a.State.Releasable(a.State.TopicByID(p.ID.Topic), p))
	if a.heardSince(w, a.State.Stayers(p)) && len(a.holdouts(p)) == 0 {
		copied := a.Board.Size(p).Bytes * int64(len(p.Adding()))
		a.releases = append(a.releases, metadata.Release{Partition: p.ID, Version: p.Version, Bytes: copied})
	} else if a.overdue(w) {
		a.blockers.Add(a.unreleased(p, w), a.State, p.ID)
		return
	}
	a.moving = true
}

func (a *assessment) checkEnd(j *metadata.Job) {
	w := a.wait(ids.Partition{}, a.State.Finished(j))
	// A last word from the leaving node brings the figures for the receipt. Nothing else rests on it, so the wait is short.
	lastWord := a.heardSince(w, metadata.Nodes{j.Node}.Without(ids.NoNode).That(a.alive))
	a.finish = j.Phase == metadata.Started && w.index != 0 && (lastWord || a.overdue(w))
	if w.index == 0 && a.overdue(w) {
		a.blockers.Add(a.seatKept(j.Node), a.State)
	} else {
		a.moving = true
	}
}

// wait notes that a partition, or with a zero key the job, is at one of its last steps.
func (a *assessment) wait(id ids.Partition, possible bool) wait {
	w, ok := a.old[id]
	if !ok {
		w.since = a.Now
	}
	if !possible {
		w.index = 0
	} else if w.index == 0 {
		w.index = a.State.Index
	}
	a.waits[id] = w
	return w
}

func (a *assessment) overdue(w wait) bool { return a.Now.Sub(w.since) > patience }

// heardSince reports whether a step is possible, and nodes have spoken since they learnt that.
func (v View) heardSince(w wait, nodes metadata.Nodes) bool {
	return w.index != 0 && !slices.ContainsFunc(nodes, func(n ids.Node) bool { return !v.alive(n) || v.Board.Node(n).Index < w.index })
}
