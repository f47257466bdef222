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
	// ready are the copies that can go on.
	ready []copying
	// troubled are the copies that are ordered, and fail.
	troubled []copying
	releases []metadata.Release
	// finish means that the job can end.
	finish bool

	blockers problem.List
	// moving means that something of the job can go on.
	moving bool
	waits  map[ids.Partition]wait

	// oldWaits and oldGrants are those of the step before.
	oldWaits  map[ids.Partition]wait
	oldGrants map[copyKey]grant
}

// wait is a stay at a step that should take no time.
type wait struct {
	since time.Time
	// index is that of the state in which the step became possible. It is 0 while the step is not.
	index uint64
}

func (w wait) possible() bool { return w.index != 0 }

// assess looks at every copy and release of the job, and brings the memory's waits and blockers up to date.
func (mem *jobMemory) assess(v View) *assessment {
	j := mem.job
	a := &assessment{
		View:      v,
		moving:    len(mem.moves) > 0,
		waits:     map[ids.Partition]wait{},
		oldWaits:  mem.waits,
		oldGrants: mem.grants,
	}
	for _, c := range mem.copies {
		a.checkCopy(c)
	}
	for _, p := range mem.concerned {
		if j.Moves(p) && p.Filled() {
			a.checkRelease(p)
		}
	}
	if len(mem.line.copies) > 0 && !a.moving {
		// Those in line may be able to go on, which the next step finds out.
		mem.surveyedUntil = time.Time{}
		a.moving = true
	}
	nothingLeft := len(mem.concerned)+len(mem.line.copies) == 0
	if nothingLeft && j.ID != 0 && !v.idle(j) {
		a.checkEnd(j)
	}
	mem.waits = a.waits
	mem.setBlockers(v.Now, slices.Concat(mem.refused, a.blockers.Problems()))
	unfinished := len(mem.concerned) > 0 || len(mem.blockers) > 0
	mem.blocked = unfinished && !a.moving
	return a
}

func (a *assessment) checkCopy(c copying) {
	if cause, stuck := a.obstacle(c); stuck {
		a.blockers.Add(cause, a.State, c.ID)
		return
	}
	_, answered := a.Board.Node(c.to).Copy(c.ID)
	if cause, stuck := a.trouble(c); stuck {
		a.blockers.Add(cause, a.State, c.ID)
		if answered && !c.planned {
			a.troubled = append(a.troubled, c)
		}
		return
	}
	unanswered := a.oldGrants[c.key()].unanswered
	longUnanswered := !unanswered.IsZero() && a.Now.Sub(unanswered) > patience
	if !answered && !c.planned && longUnanswered {
		a.blockers.Add(deaf(c), a.State, c.ID)
		a.troubled = append(a.troubled, c)
		return
	}
	a.ready = append(a.ready, c)
	if a.copied(c) {
		w := a.noteWait(c.ID, false)
		if a.overdue(w) && a.trend(c.Partition, c.to) != gaining {
			a.blockers.Add(a.cannotJoin(c), a.State, c.ID)
			return
		}
	}
	a.moving = true
}

// checkRelease looks at a move whose new copies are current.
func (a *assessment) checkRelease(p *metadata.Partition) {
	w := a.noteWait(p.ID, a.releasable(a.State.TopicByID(p.ID.Topic), p))
	if a.heardSince(w, a.State.Stayers(p)) && len(a.holdouts(p)) == 0 {
		copied := a.finalSize(p) * int64(len(p.Adding()))
		a.releases = append(a.releases, metadata.Release{Partition: p.ID, Version: p.Version, Bytes: copied})
	} else if a.overdue(w) {
		a.blockers.Add(a.unreleased(p, w), a.State, p.ID)
		return
	}
	a.moving = true
}

// finalSize is the size of a partition whose move ends. A receiver that leads by now may not have measured its copy yet.
func (v View) finalSize(p *metadata.Partition) int64 {
	bytes := v.Board.Size(p).Bytes
	if p.Adding().Has(p.Leader) {
		bytes = max(bytes, v.Board.Node(p.Settled()[0]).Holds(p.ID))
	}
	return bytes
}

// checkEnd looks at a job that has no partition left.
func (a *assessment) checkEnd(j *metadata.Job) {
	w := a.noteWait(ids.Partition{}, a.State.Finished(j))
	// A last word from the leaving node brings the figures for the receipt. Nothing else rests on it, so the wait is short.
	lastWord := a.heardSince(w, metadata.Nodes{j.Node}.Without(ids.NoNode).That(a.alive))
	waitedEnough := lastWord || a.overdue(w)
	a.finish = j.Phase == metadata.Started && w.possible() && waitedEnough
	if !w.possible() && a.overdue(w) {
		a.blockers.Add(a.seatKept(j.Node), a.State)
	} else {
		a.moving = true
	}
}

// noteWait notes that a partition, or with a zero key the job, is at one of its last steps.
func (a *assessment) noteWait(id ids.Partition, possible bool) wait {
	w, ok := a.oldWaits[id]
	if !ok {
		w.since = a.Now
	}
	if !possible {
		w.index = 0
	} else if !w.possible() {
		w.index = a.State.Index
	}
	a.waits[id] = w
	return w
}

func (a *assessment) overdue(w wait) bool { return a.Now.Sub(w.since) > patience }

// heardSince reports whether a step is possible, and nodes have spoken since they learnt that.
func (v View) heardSince(w wait, nodes metadata.Nodes) bool {
	unheard := func(n ids.Node) bool { return !v.alive(n) || v.Board.Node(n).Index < w.index }
	return w.possible() && !slices.ContainsFunc(nodes, unheard)
}
