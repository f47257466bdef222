package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

const timeLayout = "2006-01-02 15:04:05 MST"

// Job describes a job in whatever state it is: its plan, its progress or its receipt.
func Job(job api.Job) Text {
	if job.State == api.JobPlanned && job.Outlook != nil {
		return rebalancePlan(job)
	}
	t := Linef("%s", headline(job))
	switch job.State {
	case api.JobPlanned:
		t = append(t, plan(job).indented()...)
	case api.JobScheduled, api.JobQueued, api.JobRunning, api.JobPaused, api.JobBlocked:
		t = append(t, standing(job).indented()...)
		t = append(t, goals(job).indented()...)
	}
	t = append(t, Problems(blockerLabel(job), job.Blockers).indented()...)
	if job.Receipt != nil {
		t = append(t, receipt(*job.Receipt).indented()...)
	}
	if len(job.Clients) > 0 {
		t.Addf("  Still connected: %s", clients(job.Clients))
		if job.SafeToStop {
			t.Addf("  The node forwards for them, and sends them on when it stops.")
		}
	}
	return t
}

// Jobs describes the drains of several nodes.
func Jobs(jobs []api.Job) Text {
	var t Text
	for _, job := range jobs {
		if job.State == api.JobRefused && len(job.Blockers) == 0 {
			t.Section(Linef("%s is refused with the others. Nothing has changed.", title(job)))
		} else {
			t.Section(Job(job))
		}
	}
	return t
}

func title(job api.Job) string {
	switch job.Kind {
	case api.KindRebalance:
		return "Rebalance"
	case api.KindRelief:
		return "Relief of filling disks"
	case api.KindReassign:
		return "Reassignment"
	case api.KindRepair:
		return "Repair" + choose(job.Node > 0, " of node "+number(job.Node), "")
	case api.KindRescue:
		return "Rescue from node " + number(job.Node)
	}
	return "Drain of node " + number(job.Node)
}

func headline(job api.Job) string {
	drain := job.Kind == api.KindDrain
	unsafe := choose(drain, " The node is NOT safe to stop.", "")
	switch {
	case job.State == api.JobPlanned:
		return title(job) + " is feasible. This was a dry run: nothing has changed."
	case job.SafeToStop:
		return fmt.Sprintf("Node %d is drained and safe to stop.", job.Node)
	case job.State == api.JobRefused:
		return title(job) + " is refused. Nothing has changed."
	case job.State == api.JobCancelled && job.Receipt != nil && job.Receipt.Finished:
		return fmt.Sprintf("Node %d was drained, and is back in service.%s", job.Node, unsafe)
	case job.State == api.JobNone && len(job.Blockers) > 0:
		return title(job) + ": state unknown." + unsafe
	case job.State == api.JobNone && drain:
		return fmt.Sprintf("Node %d is not being drained.%s", job.Node, unsafe)
	case job.State == api.JobNone:
		return title(job) + ": nothing is being moved."
	}
	return fmt.Sprintf("%s: %s.%s", title(job), state(job), unsafe)
}

func state(job api.Job) string {
	if job.State == api.JobScheduled {
		return "scheduled for " + job.StartsAt.Local().Format(timeLayout)
	}
	return string(job.State)
}

func standing(job api.Job) Text {
	if unplanned(job) {
		return Linef("Its moves are planned when it starts.")
	}
	return append(Linef("%s", figures(job)), Linef("%s", remaining(job))...)
}

// unplanned reports whether a job is a scheduled rebalance, of which there are no figures yet.
func unplanned(job api.Job) bool {
	return job.Kind == api.KindRebalance && job.State == api.JobScheduled && job.ReplicasLeft == 0
}

func plan(job api.Job) Text {
	var t Text
	t.Addf("To move:      %s in %s, and %s",
		units.Size(job.BytesLeft), units.Count(job.ReplicasLeft, "replica"), units.Count(job.LeadersLeft, "leadership"))
	return append(t, copying(job)...)
}

// copying says how long a plan's copies take, and where they go.
func copying(job api.Job) Text {
	var t Text
	if job.ETASeconds != nil {
		t.Addf("Duration:     %s at %s", seconds(*job.ETASeconds), limit(job))
	} else {
		t.Addf("Duration:     unknown (rate %s)", limit(job))
	}
	if !job.StartsAt.IsZero() {
		t.Addf("Start:        %s", job.StartsAt.Local().Format(timeLayout))
	}
	t = append(t, goals(job)...)
	t.Addf("Live writes:  %s, copied on top", units.Rate(job.LiveRate))
	if len(job.Thin) > 0 {
		t.Addf("Thin, first:  %s", some(job.Thin))
	}
	if len(job.Receivers) > 0 {
		t = append(t, table("RECEIVER\tREPLICAS\tDATA\tDISK USE AFTER", job.Receivers, func(r api.Receiver) []string {
			return []string{number(r.Node), number(r.Replicas), units.Size(r.BytesLeft), fmt.Sprintf("%.0f%%", r.DiskUseAfter*100)}
		})...)
	}
	return t
}

// goals names what sets a job's pace, other than a rate.
func goals(job api.Job) Text {
	var t Text
	switch {
	case !job.Deadline.IsZero():
		t.Addf("Deadline:     %s", job.Deadline.Local().Format(timeLayout))
	case job.WithinSeconds > 0:
		t.Addf("Deadline:     %s after the start", seconds(job.WithinSeconds))
	}
	if job.MaxLatencySeconds > 0 {
		t.Addf("Max latency:  %s", seconds(job.MaxLatencySeconds))
	}
	return t
}

func limit(job api.Job) string {
	if job.RateLimit == nil {
		return "unlimited"
	}
	return units.Rate(*job.RateLimit)
}

// copied is never negative, though live writes can lift the backlog above its start.
func copied(job api.Job) int64 { return max(job.BytesTotal-job.BytesLeft, 0) }

func share(job api.Job) float64 {
	if job.BytesTotal <= 0 {
		return 0
	}
	return min(float64(copied(job))/float64(job.BytesTotal), 1)
}

func figures(job api.Job) string {
	s := fmt.Sprintf("%d%%, %s of %s", int(share(job)*100), units.Size(copied(job)), units.Size(job.BytesTotal))
	if job.State == api.JobRunning {
		s += " at " + units.Rate(max(job.Rate, 0))
	}
	s += choose(job.RateLimit == nil, " (no limit)", " (limit "+limit(job)+")")
	if job.ETASeconds != nil {
		s += ", " + seconds(*job.ETASeconds) + choose(job.State == api.JobScheduled, " once started", " left")
	}
	return s
}

func remaining(job api.Job) string {
	s := units.Count(job.ReplicasLeft, "replica") + " and " + units.Count(job.LeadersLeft, "leadership") + " to go"
	if job.LiveRate > 0 {
		s += ", with " + units.Rate(job.LiveRate) + " of live writes on top"
	}
	return s
}

// blockerLabel says what a job's blockers are to it.
func blockerLabel(job api.Job) string {
	switch job.State {
	case api.JobRefused:
		return "Reason"
	case api.JobPlanned, api.JobRunning:
		return "Note"
	}
	return "Blocked"
}

func receipt(r api.Receipt) Text {
	if r.NeverStarted {
		return Linef("It was cancelled at %s, before it started. Nothing moved.", r.Ended.Local().Format(timeLayout))
	}
	var t Text
	t.Addf("Started:         %s", r.Started.Local().Format(timeLayout))
	t.Addf("Ended:           %s", r.Ended.Local().Format(timeLayout))
	took := seconds(r.ActualSeconds)
	if r.PredictedSeconds != nil {
		took += " (predicted " + seconds(*r.PredictedSeconds) + ")"
	}
	t.Addf("Took:            %s", took)
	t.Addf("Moved:           %s, %s verified", units.Size(r.Bytes), units.Count(r.CopiesVerified, "copy"))
	held := choose(r.Handovers > 0, ", which held writes for at most "+seconds(r.LongestPauseSeconds), "")
	t.Addf("Handovers:       %d%s", r.Handovers, held)
	if r.FewestCurrentCopies > 0 {
		t.Addf("Current copies:  never fewer than %d", r.FewestCurrentCopies)
	}
	for _, e := range r.Events {
		t.Addf("%s  %s", e.At.Local().Format(timeLayout), e.What)
	}
	return t
}

func clients(connected []api.Client) string {
	names := make([]string, len(connected))
	for i, c := range connected {
		names[i] = fmt.Sprintf("%q from %s (%s)", c.ClientID, c.Host, units.Count(c.Connections, "connection"))
	}
	return some(names)
}

func seconds(s float64) string {
	const century = 100 * 365 * 24 * 3600 // a Duration holds less than three
	return units.Duration(time.Duration(min(s, century) * float64(time.Second)))
}

// JobFrame is a job's progress.
func JobFrame(job api.Job) Frame {
	const barWidth = 40
	filled := int(share(job) * barWidth)
	if job.State == api.JobDone {
		filled = barWidth
	}
	f := Frame{Topic: title(job) + ": " + state(job), Label: blockerLabel(job), Problems: job.Blockers}
	if job.State == api.JobDone || job.State == api.JobNone || job.State == api.JobCancelled || unplanned(job) {
		return f
	}
	f.Figures = figures(job) + "; " + remaining(job)
	f.Block.Addf("[%s%s]", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled))
	f.Block.Addf("%s", figures(job))
	f.Block.Addf("%s", remaining(job))
	for _, r := range slices.SortedFunc(slices.Values(job.Receivers), func(a, b api.Receiver) int { return int(a.Node - b.Node) }) {
		f.Block.Addf("-> node %d: %s in %s", r.Node, units.Size(r.BytesLeft), units.Count(r.Replicas, "replica"))
	}
	return f
}
