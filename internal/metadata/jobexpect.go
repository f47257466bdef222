package metadata

import (
	"fmt"

	"github.com/ebb/ebb/internal/ids"
)

// Stage is as much of a job's state as decides what an operator's action does to it.
// Whether it is scheduled, queued, blocked or copying changes by itself, and is left out.
type Stage string

// The stages. The values are stored.
const (
	StageNone      Stage = "none"
	StageUnderWay  Stage = "under_way"
	StagePaused    Stage = "paused"
	StageDone      Stage = "done"
	StageCancelled Stage = "cancelled"
)

// Expectation is the latest job of a kind for a node, as an operator saw it. Job is 0 if there was none.
type Expectation struct {
	Kind  JobKind  `json:"kind"`
	Node  ids.Node `json:"node"`
	Job   JobID    `json:"job,omitempty"`
	Stage Stage    `json:"stage"`
}

// Meets refuses an action unless every job is still as it was expected to be.
func (s *State) Meets(expected []Expectation) *Error {
	for _, e := range expected {
		if now := s.expectation(e.Kind, e.Node); now != e {
			return Errorf(Conflict, "%s, so nothing was changed", now.since(e))
		}
	}
	return nil
}

// expectation returns the one expectation that the state meets.
func (s *State) expectation(kind JobKind, node ids.Node) Expectation {
	e := Expectation{Kind: kind, Node: node, Stage: StageNone}
	j := s.JobFor(kind, node)
	if j == nil {
		return e
	}
	e.Job = j.ID
	switch {
	case j.Phase == Done:
		e.Stage = StageDone
	case j.Phase == Cancelled:
		e.Stage = StageCancelled
	case j.Paused:
		e.Stage = StagePaused
	default:
		e.Stage = StageUnderWay
	}
	return e
}

// since says what has become of a job that was expected to be otherwise.
func (e Expectation) since(was Expectation) string {
	subject := string(e.Kind)
	if e.Node != ids.NoNode {
		subject = fmt.Sprintf("%s of node %d", e.Kind, e.Node)
	}
	switch {
	case e.Stage == StageNone:
		return "there is no " + subject
	case e.Job != was.Job:
		return fmt.Sprintf("another %s has been declared in the meantime", subject)
	case e.Stage == StageDone:
		return fmt.Sprintf("the %s has finished in the meantime", subject)
	case e.Stage == StageCancelled:
		return fmt.Sprintf("the %s has been cancelled in the meantime", subject)
	case e.Stage == StagePaused:
		return fmt.Sprintf("the %s has been paused in the meantime", subject)
	}
	return fmt.Sprintf("the %s is under way by now", subject)
}
