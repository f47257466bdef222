package drain

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/pulse"
)

// surveyHolds is how long a survey is used while the metadata stands still.
const surveyHolds = time.Second

// Mover works the jobs off, one at a time. All that it remembers can be lost:
// a new one carries on from the metadata and the heartbeats. The zero value is ready.
type Mover struct {
	runs map[cluster.JobID]*run
	// running is the job that may copy, or 0.
	running cluster.JobID
}

// run is what a Mover remembers of one job.
type run struct {
	*survey
	pacer  pacer
	grants map[grantKey]grant
	// waits are since when a partition, or with a zero key the job, has been at its last steps.
	waits map[ids.Partition]wait

	blockers []api.Problem
	since    map[api.ProblemCode]time.Time
	// blocked means that nothing of the job can go on.
	blocked bool
}

type wait struct {
	since time.Time
	// index is of the state in which the step became possible, or 0.
	index uint64
}

// Step is what the controller is to do now.
type Step struct {
	Commands []cluster.Command
	// Orders replace all earlier ones, for each receiver.
	Orders map[ids.Node][]pulse.Order
	// Pacing means that a job is running, and the next step should come soon.
	Pacing bool
}

// Step decides what to propose and what to copy.
func (m *Mover) Step(v View) Step {
	step := Step{Orders: map[ids.Node][]pulse.Order{}}
	m.running = 0
	// Moves that outlived a cancel are the work of job 0, which takes no turn.
	jobs := append(v.queue(), &cluster.Job{Node: ids.NoNode})
	runs := make(map[cluster.JobID]*run, len(jobs))
	for _, j := range jobs {
		r := m.run(v, j)
		runs[j.ID] = r
		work := cluster.Work{Job: j.ID, At: v.Now}
		ready := r.assess(v, &work)
		switch {
		case j.ID == 0:
			r.finishAll(v, ready, step.Orders)
		case v.idle(j):
			r.pacer, r.grants = pacer{}, nil
		case m.running == 0 && !r.blocked:
			m.running = j.ID
			r.start(v, &work)
			r.share(v, ready, step.Orders)
		default:
			r.pacer = pacer{}
			r.probe(v, step.Orders)
		}
		if work.Start != nil || len(work.Moves) > 0 || len(work.Releases) > 0 || work.Note != "" || work.Finish {
			work.LongestPause = v.longestPause(j)
			step.Commands = append(step.Commands, cluster.Command{Work: &work})
		}
	}
	m.runs, step.Pacing = runs, m.running != 0
	return step
}

func (m *Mover) run(v View, j *cluster.Job) *run {
	r := m.runs[j.ID]
	if r == nil {
		r = &run{}
	}
	if r.survey == nil || r.index != v.State.Index || j.ID != 0 && v.Now.Sub(r.at) > surveyHolds {
		r.survey = v.survey(j, sync.OnceValue(v.newPlacer))
	}
	return r
}

func (r *run) start(v View, work *cluster.Work) {
	work.Moves = r.moves
	if r.job.Phase == cluster.Waiting {
		work.Start = &cluster.Start{Bytes: v.backlog(r.survey)}
		if limit := v.limit(r.job, work.Start.Bytes); limit > 0 {
			work.Start.Predicted = duration(work.Start.Bytes, limit)
		}
	}
}

// assess finds the blockers, adds to work the steps that need no turn, and
// returns the copies that can go on.
func (r *run) assess(v View, work *cluster.Work) (ready []copying) {
	j, waits := r.job, map[ids.Partition]wait{}
	var blockers problem.List
	moving := len(r.moves) > 0
	// waiting notes that something is at a step that should take no time.
	waiting := func(id ids.Partition, possible bool) wait {
		w, ok := r.waits[id]
		if !ok {
			w.since = v.Now
		}
		if !possible {
			w.index = 0
		} else if w.index == 0 {
			w.index = v.State.Index
		}
		waits[id] = w
		return w
	}
	overdue := func(w wait, cause func() problem.Cause, partitions ...ids.Partition) {
		if v.Now.Sub(w.since) > patience {
			blockers.Add(cause(), v.State, partitions...)
		} else {
			moving = true
		}
	}

	for _, c := range r.copies {
		cause, stuck := v.obstacle(c)
		if !stuck {
			cause, stuck = v.trouble(c)
		}
		if stuck {
			blockers.Add(cause, v.State, c.ID)
			continue
		}
		ready = append(ready, c)
		if g, ok := r.grants[c.key()]; ok && g.leave == 0 && v.copied(c) {
			overdue(waiting(c.ID, false), func() problem.Cause { return v.cannotJoin(c) }, c.ID)
		} else {
			moving = true
		}
	}
	for _, p := range r.concerned {
		if !j.Moves(p) || !p.Filled() {
			continue
		}
		t, _ := v.State.Partition(p.ID)
		w := waiting(p.ID, v.State.Releasable(t, p))
		if w.index != 0 && v.heardSince(w.index, v.State.Stayers(p)) {
			work.Releases = append(work.Releases, cluster.Release{Partition: p.ID, Version: p.Version, Bytes: v.Board.Size(p).Bytes * int64(len(p.Adding()))})
			moving = true
		} else {
			overdue(w, func() problem.Cause { return v.unreleased(p) }, p.ID)
		}
	}
	if len(r.concerned) == 0 && j.ID != 0 && !v.idle(j) {
		// A last word from the leaving node brings the figures for the receipt.
		w := waiting(ids.Partition{}, v.State.Finished(j))
		work.Finish = w.index != 0 && j.Phase == cluster.Started && (j.Node == ids.NoNode || !v.alive(j.Node) || v.heardSince(w.index, cluster.Nodes{j.Node}))
		if moving = moving || w.index != 0; w.index == 0 {
			overdue(w, func() problem.Cause { return v.seatKept(j.Node) })
		}
	}
	r.waits = waits
	r.setBlockers(v.Now, slices.Concat(r.refused, blockers.Problems()))
	r.blocked = !moving && len(r.concerned)+len(r.blockers) > 0
	work.Note = r.event(v)
	return ready
}

// heardSince reports whether nodes have spoken after they applied a state.
func (v View) heardSince(index uint64, nodes cluster.Nodes) bool {
	return !slices.ContainsFunc(nodes, func(n ids.Node) bool { return !v.alive(n) || v.Board.Node(n).Index < index })
}

func (v View) copied(c copying) bool {
	progress, ok := v.Board.Node(c.to).Copy(c.ID)
	return ok && progress.Left == 0
}

func (v View) longestPause(j *cluster.Job) (longest time.Duration) {
	for _, n := range v.State.Nodes {
		if pause := v.Board.Node(n.ID).Pause; pause.Job == j.ID {
			longest = max(longest, pause.Longest)
		}
	}
	return longest
}

func (r *run) setBlockers(now time.Time, blockers []api.Problem) {
	since := map[api.ProblemCode]time.Time{}
	for i, b := range blockers {
		if since[b.Code] = r.since[b.Code]; since[b.Code].IsZero() {
			since[b.Code] = now
		}
		blockers[i].Since = since[b.Code].UTC().Format(time.RFC3339)
	}
	r.blockers, r.since = blockers, since
}

// event returns what the receipt lacks of the job's being blocked, or no longer so.
func (r *run) event(v View) string {
	const blocked, unblocked = "blocked: ", "unblocked"
	was := false
	for _, e := range r.job.Events {
		was = strings.HasPrefix(e.What, blocked) || was && e.What != unblocked
	}
	switch {
	case r.job.ID == 0 || v.idle(r.job):
	case r.blocked && !was && len(r.blockers) > 0 && v.Now.Sub(r.since[r.blockers[0].Code]) > time.Second:
		return blocked + r.blockers[0].Message
	case was && !r.blocked:
		return unblocked
	}
	return ""
}
