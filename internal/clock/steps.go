package clock

import (
	"slices"
	"time"
)

// maxSteps bounds what is remembered. Beyond it steps are merged, which can only delay a deletion.
const maxSteps = 64

// Memory is what a node keeps of the time from one process to the next. An older one is safe too.
type Memory struct {
	// Last is the latest stamp.
	Last time.Time `json:"last"`
	// Steady is what the node's own clock said then, which unlike Last owes nothing to other nodes.
	Steady time.Time `json:"steady"`
	// Unheard means that no witness had checked the stamps. They may have been
	// early, so the gap after Last may hide a step that was never saved.
	Unheard bool `json:"unheard,omitempty"`
	// Uptime is how long the node has run, in all its processes.
	Uptime time.Duration `json:"uptime"`
	Steps  []Step        `json:"steps,omitempty"`
}

// Step is a change in a node's stamps that its monotonic clock did not see pass.
type Step struct {
	// At is the node's uptime then.
	At   time.Duration `json:"at"`
	Size time.Duration `json:"size"`
	// Downtime marks the gap between two processes.
	Downtime bool `json:"downtime,omitempty"`
}

// steps are in rising order of At.
type steps []Step

// add appends a step. If there are too many then, it merges the two that are closest in time.
func (s steps) add(step Step) steps {
	s = append(s, step)
	if len(s) <= maxSteps {
		return s
	}
	closest := 1
	for i := 2; i < len(s); i++ {
		if s[i].At-s[i-1].At < s[closest].At-s[closest-1].At {
			closest = i
		}
	}
	earlier, later := s[closest-1], &s[closest]
	later.Size += max(earlier.Size, 0)
	later.Downtime = later.Downtime && earlier.Downtime
	return slices.Delete(s, closest-1, closest)
}

// withoutDowntime drops the steps that stand for downtime. A wrong clock may have made up such a gap, and a
// later step back has then undone it. That part of the later step goes too, or it would hide the steps before it.
func (s steps) withoutDowntime() steps {
	var downtime time.Duration
	for i, step := range s {
		switch {
		case step.Downtime:
			downtime += step.Size
		case step.Size < 0:
			undone := min(downtime, -step.Size)
			s[i].Size += undone
			downtime -= undone
		}
	}
	return slices.DeleteFunc(s, func(step Step) bool { return step.Downtime })
}

// gainedSince is the most that steps have added to the seeming age of anything that was stamped since an uptime.
func (s steps) gainedSince(uptime time.Duration) (most time.Duration) {
	var sum time.Duration
	for _, step := range slices.Backward(s) {
		if step.At < uptime {
			break
		}
		sum += step.Size
		most = max(most, sum)
	}
	return most
}
