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

	// followed is the latest state that it has seen, and moves counts the moves that each job has there.
	followed *metadata.State
	moves    map[metadata.JobID]int
	recalled measurement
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
	v = m.follow(v)
	if slices.ContainsFunc(v.State.Jobs, (*metadata.Job).Standing) {
		m.lags.look(v)
	}
	jobs := v.queue()
	if m.moves[0] > 0 {
		// Moves that outlived a cancel are the work of job 0, which takes no turn.
		jobs = append(jobs, &metadata.Job{Node: ids.NoNode})
	}
	memories := make(map[metadata.JobID]*jobMemory, len(jobs))
	newPlacer := v.placers()
	step := Step{Orders: map[ids.Node][]heartbeat.Order{}}
	for _, j := range jobs {
		mem := m.recall(v, j)
		memories[j.ID] = mem
		if v.idle(j) {
			mem.turnAt = v.Now
		}
		mayGetTheTurn := m.running == 0 && !v.idle(j)
		mem.dormant = !mayGetTheTurn && !m.hasBegun(mem)
		if !mem.dormant {
			mem.review(v, newPlacer(), mayGetTheTurn)
			m.advance(v, mem, &step)
		}
	}
	m.memories = memories
	step.Pacing = m.running != 0
	return step
}

// hasBegun reports whether a job may have something to do even without the turn: moves to end, or news for its receipt.
func (m *Mover) hasBegun(mem *jobMemory) bool {
	j := mem.job
	return j.Phase != metadata.Waiting || m.moves[j.ID] > 0 || mem.opening.underWay() || j.Blockage().Blocked
}

// advance takes one job's step, and adds its commands and orders.
// The jobs come to it as they stand in the queue, and the first that can copy gets the turn.
func (m *Mover) advance(v View, mem *jobMemory, step *Step) {
	j := mem.job
	a := mem.assess(v)
	work := metadata.Work{Job: j.ID, At: v.Now, Releases: a.releases, Finish: a.finish}
	if blockage, due := mem.blockageToNote(v); due {
		work.Note = blockage.Text()
	}
	rd := round{View: v, old: mem.grants, grants: map[copyKey]grant{}, orders: step.Orders}
	if !v.idle(j) {
		rd.probe(a.troubled)
	}
	var start *metadata.Work
	switch {
	case j.ID == 0:
		rd.share(a.ready, allowance{rate: units.Unlimited, begin: len(a.ready)})
	case v.idle(j):
		start = mem.standBy()
	case m.running != 0 || mem.blocked:
		start = mem.standBy()
		rd.keepJoining(a.ready)
	default:
		m.running = j.ID
		mem.turnAt = v.Now
		work.Moves = mem.replanning.first(v, mem.survey)
		if len(work.Moves) > 0 {
			break // The clock starts at the next step, which knows the backlog.
		}
		b := v.backlog(mem.survey)
		work.Moves = mem.moves
		start = mem.opening.step(v, j, b)
		begun := rd.share(a.ready, mem.pacer.step(v, j, b))
		mem.pacer.spend(begun)
		if b.bytes == 0 && len(b.copies) == 0 {
			mem.pacer.rest() // The moves of a next plan would look like a setback.
		}
	}
	mem.grants = rd.grants
	mem.lineUp(v, a.ready)
	mem.replanning.extend(v, j, &work)
	switch {
	case start == nil:
	case start.At.Equal(work.At):
		work.Start = start.Start
	default:
		step.Commands = append(step.Commands, metadata.Command{Work: start})
	}
	if worthProposing(work) {
		work.LongestPause = v.longestPause(j)
		step.Commands = append(step.Commands, metadata.Command{Work: &work})
	}
}

// standBy is the step of a job without the turn. It returns what starts the job's clock, if that was still to come.
func (mem *jobMemory) standBy() *metadata.Work {
	mem.pacer.rest()
	if !mem.opening.underWay() {
		return nil
	}
	return mem.opening.end(mem.job, 0)
}

func worthProposing(work metadata.Work) bool {
	return work.Start != nil || len(work.Moves) > 0 || len(work.Releases) > 0 || work.Note != "" || work.Finish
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
