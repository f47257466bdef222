package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// Mover works the jobs off, one at a time. All that it remembers can be lost:
// a new one carries on from the metadata and the heartbeats. The zero value is ready.
type Mover struct {
	memories map[metadata.JobID]*jobMemory
	// running is the job that may copy, or 0.
	running metadata.JobID
	lags    lags
}

// Step is what the controller is to do now.
type Step struct {
	Commands []metadata.Command
	// Orders replace all earlier ones, for each receiver.
	Orders map[ids.Node][]heartbeat.Order
	// Pacing means that a job is running, and the next step should come soon.
	Pacing bool
}

// Step decides what to propose and what to copy.
func (m *Mover) Step(v View) Step {
	step := Step{Orders: map[ids.Node][]heartbeat.Order{}}
	m.running, v.lags = 0, &m.lags
	if slices.ContainsFunc(v.State.Jobs, (*metadata.Job).Standing) {
		m.lags.look(v)
	}
	// Moves that outlived a cancel are the work of job 0, which takes no turn.
	jobs := append(v.queue(), &metadata.Job{Node: ids.NoNode})
	memories := make(map[metadata.JobID]*jobMemory, len(jobs))
	newPlacer := v.placers()
	for _, j := range jobs {
		r := m.remember(v, j, newPlacer)
		memories[j.ID] = r
		a := r.assess(v)
		work := metadata.Work{Job: j.ID, At: v.Now, Releases: a.releases, Finish: a.finish}
		if blockage, due := r.blockageToNote(v); due {
			work.Note = blockage.Text()
		}
		rd := round{View: v, old: r.grants, grants: map[grantKey]grant{}, orders: step.Orders}
		if !v.idle(j) {
			rd.probe(a.troubled)
		}
		switch {
		case j.ID == 0:
			rd.share(a.ready, 0, units.Unlimited)
		case v.idle(j):
			r.turnAt = v.Now
			r.pacer.rest()
		case m.running != 0 || r.blocked:
			r.pacer.rest()
			rd.keepJoining(a.ready)
		default:
			m.running, r.turnAt = j.ID, v.Now
			backlog := v.backlog(r.survey)
			work.Moves, work.Start = r.moves, v.start(j, backlog)
			due := backlog - r.pacer.step(v, j, backlog)
			rd.share(a.ready, due, r.pacer.rate)
		}
		r.grants = rd.grants
		if work.Start != nil || len(work.Moves) > 0 || len(work.Releases) > 0 || work.Note != "" || work.Finish {
			work.LongestPause = v.longestPause(j)
			step.Commands = append(step.Commands, metadata.Command{Work: &work})
		}
	}
	m.memories, step.Pacing = memories, m.running != 0
	return step
}

// start returns what begins a job's clock, unless it runs already.
func (v View) start(j *metadata.Job, backlog int64) *metadata.Start {
	if j.Phase != metadata.Waiting {
		return nil
	}
	start := &metadata.Start{Bytes: backlog}
	if limit := v.limit(j, backlog); limit != units.Unlimited {
		start.Predicted = duration(backlog, limit)
	}
	return start
}

func (v View) longestPause(j *metadata.Job) (longest time.Duration) {
	for _, n := range v.State.Nodes {
		if pause := v.Board.Node(n.ID).Pause; pause.Job == j.ID {
			longest = max(longest, pause.Longest)
		}
	}
	return longest
}
