package drain

import (
	"reflect"
	"slices"

	"github.com/ebb/ebb/internal/metadata"
)

// staleness is how much of a survey the metadata has overtaken.
type staleness int

const (
	upToDate staleness = iota
	// touched means that partitions which the survey knows have changed.
	touched
	// overtaken means that the job may have work on other partitions, or that what it chooses from has changed.
	overtaken
)

// follow takes in what has changed in the metadata, so that a step need not walk the partitions that have not.
// It returns the view with what the Mover has learnt.
func (m *Mover) follow(v View) View {
	old := m.followed
	m.followed = v.State
	if old == nil {
		old = &metadata.State{}
		m.moves = map[metadata.JobID]int{}
		m.memories = map[metadata.JobID]*jobMemory{}
	}
	if old != v.State {
		m.noteChanges(old, v.State)
	}
	v.lags = &m.lags
	v.recalled = m.recalled
	m.recalled = v.topSpeed()
	return v
}

func (m *Mover) noteChanges(old, state *metadata.State) {
	sameGround := slices.Equal(old.Nodes, state.Nodes) && slices.EqualFunc(old.Jobs, state.Jobs, steeredAlike)
	if !sameGround {
		for _, mem := range m.memories {
			mem.stale = overtaken
			mem.choices = choices{}
		}
	}
	for id := range state.Changes(old) {
		_, was := old.Partition(id)
		_, is := state.Partition(id)
		m.countMove(was, -1)
		m.countMove(is, 1)
		for _, mem := range m.memories {
			if mem.stale == overtaken {
				continue
			}
			concerned := was != nil && old.Concerns(mem.job, was)
			concerns := is != nil && state.Concerns(mem.job, is)
			switch {
			case concerns && !concerned, concerned && is == nil:
				mem.stale = overtaken
			case concerned:
				mem.stale = touched
			}
		}
	}
}

// steeredAlike reports whether a job differs at most in the figures for its receipt.
func steeredAlike(a, b *metadata.Job) bool {
	return a == b || a.ID == b.ID && a.Phase == b.Phase && reflect.DeepEqual(a.Options, b.Options)
}

func (m *Mover) countMove(p *metadata.Partition, by int) {
	if p == nil || p.Move == nil {
		return
	}
	m.moves[p.Move.Job] += by
	if m.moves[p.Move.Job] == 0 {
		delete(m.moves, p.Move.Job)
	}
}
