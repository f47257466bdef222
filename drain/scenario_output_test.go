package drain

import (
	"fmt"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// clock writes a moment as the time since the scenario's nodes were made.
func (s *scenario) clock(at time.Time) string { return fmt.Sprintf("%.2fs", at.Sub(s.began).Seconds()) }

// few lists up to three items, and counts more.
func few(items []string) string {
	if len(items) > 3 {
		return fmt.Sprintf("%d partitions", len(items))
	}
	return strings.Join(items, ", ")
}

func verdict(safe bool) string {
	if safe {
		return "safe to stop"
	}
	return "not safe to stop"
}

func (s *scenario) printWork(work *metadata.Work) {
	name := "no job"
	if j := s.State.Job(work.Job); j != nil {
		name = string(j.Kind)
		if j.Node != ids.NoNode {
			name += fmt.Sprint(" ", j.Node)
		}
	}
	var moves, undone, releases, parts []string
	for _, m := range work.Moves {
		if m.To == nil {
			undone = append(undone, s.State.Name(m.Partition))
			continue
		}
		moves = append(moves, fmt.Sprintf("%s to %v", s.State.Name(m.Partition), m.To))
	}
	for _, r := range work.Releases {
		releases = append(releases, s.State.Name(r.Partition))
	}
	if work.Start != nil {
		parts = append(parts, "start with "+units.Size(work.Start.Bytes))
	}
	if work.Note != "" {
		parts = append(parts, fmt.Sprintf("note %q", work.Note))
	}
	if len(moves) > 0 {
		parts = append(parts, "move "+few(moves))
	}
	if len(undone) > 0 {
		parts = append(parts, "take back "+few(undone))
	}
	if len(releases) > 0 {
		parts = append(parts, "release "+few(releases))
	}
	if work.Finish {
		parts = append(parts, "finish")
	}
	s.printf("%s %s: %s", s.clock(work.At), name, strings.Join(parts, "; "))
}

func summary(job api.Job) string {
	parts := []string{string(job.State)}
	for _, b := range job.Blockers {
		parts = append(parts, b.Message)
	}
	return strings.Join(parts, "; ")
}

func (s *scenario) printJob(job api.Job) {
	s.printf("%s, %s; left: %s, replicas %d", job.State, verdict(job.SafeToStop), units.Size(job.BytesLeft), job.ReplicasLeft)
	if len(job.Moves) > 0 {
		next := job.Moves[0]
		s.printf("next: %s/%d to node %d", next.Topic, next.Partition, next.To)
	}
	s.printProblems(job.Blockers)
	if job.Receipt != nil {
		s.printReceipt(job.Receipt)
	} else if j := s.State.JobFor(metadata.KindDrain, ids.Node(job.Node)); j != nil {
		s.printf("copies verified: %d", j.Copies)
	}
}

func (s *scenario) printProblems(problems []api.Problem) {
	for _, p := range problems {
		s.printf("%s: %s", p.Code, p.Message)
		if len(p.Partitions) > 0 {
			s.printf("  of: %s", few(p.Partitions))
		}
		s.printf("  remedy: %s", p.Remedy)
	}
}

// printReceipt prints every field, so that a scenario shows any change to a receipt.
func (s *scenario) printReceipt(r *api.Receipt) {
	predicted := "none"
	if r.PredictedSeconds != nil {
		predicted = fmt.Sprintf("%gs", *r.PredictedSeconds)
	}
	s.printf("receipt: from %s to %s, finished %t, took %.2fs, predicted %s",
		s.clock(r.Started), s.clock(r.Ended), r.Finished, r.ActualSeconds, predicted)
	s.printf("  moved %s, copies verified %d, handovers %d, longest pause %gs, fewest current copies %d",
		units.Size(r.Bytes), r.CopiesVerified, r.Handovers, r.LongestPauseSeconds, r.FewestCurrentCopies)
	for _, e := range r.Events {
		s.printf("  %s %s", s.clock(e.At), e.What)
	}
}
