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
	m.running = 0
	v.lags = &m.lags
	if slices.ContainsFunc(v.State.Jobs, (*metadata.Job).Standing) {
		m.lags.look(v)
	}
	// Moves that outlived a cancel are the work of job 0, which takes no turn.
	jobs := append(v.queue(), &metadata.Job{Node: ids.NoNode})
	memories := make(map[metadata.JobID]*jobMemory, len(jobs))
	newPlacer := v.placers()
	step := Step{Orders: map[ids.Node][]heartbeat.Order{}}
	for _, j := range jobs {
		mem := m.recall(v, j, newPlacer)
		memories[j.ID] = mem
		work := m.advance(v, mem, step.Orders)
		if worthProposing(work) {
			work.LongestPause = v.longestPause(j)
			step.Commands = append(step.Commands, metadata.Command{Work: &work})
		}
	}
	m.memories = memories
	step.Pacing = m.running != 0
	return step
}

// advance takes one job's step. It adds to the orders, and returns what to propose.
// The jobs come to it as they stand in the queue, and the first that can copy gets the turn.
func (m *Mover) advance(v View, mem *jobMemory, orders map[ids.Node][]heartbeat.Order) metadata.Work {
	j := mem.job
	a := mem.assess(v)
	work := metadata.Work{Job: j.ID, At: v.Now, Releases: a.releases, Finish: a.finish}
	if blockage, due := mem.blockageToNote(v); due {
		work.Note = blockage.Text()
	}
	rd := round{View: v, old: mem.grants, grants: map[copyKey]grant{}, orders: orders}
	if !v.idle(j) {
		rd.probe(a.troubled)
	}
	switch {
	case j.ID == 0:
		rd.share(a.ready, 0, units.Unlimited)
	case v.idle(j):
		mem.turnAt = v.Now
		mem.pacer.rest()
	case m.running != 0 || mem.blocked:
		mem.pacer.rest()
		rd.keepJoining(a.ready)
	default:
		m.running = j.ID
		mem.turnAt = v.Now
		backlog := v.backlog(mem.survey)
		work.Moves = mem.moves
		work.Start = v.start(j, backlog)
		target := mem.pacer.step(v, j, backlog)
		rd.share(a.ready, backlog-target, mem.pacer.rate)
	}
	mem.grants = rd.grants
	mem.replanning.extend(v, j, &work)
	return work
}

func worthProposing(work metadata.Work) bool {
	return work.Start != nil || len(work.Moves) > 0 || len(work.Releases) > 0 || work.Note != "" || work.Finish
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

// longestPause is the longest that any node has held writes for the job's handovers.
func (v View) longestPause(j *metadata.Job) (longest time.Duration) {
	for _, n := range v.State.Nodes {
		if pause := v.Board.Node(n.ID).Pause; pause.Job == j.ID {
			longest = max(longest, pause.Longest)
		}
	}
	return longest
}
