package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind names a way in which a log can break its promises.
type Kind string

// The kinds of fault.
const (
	Lost       Kind = "lost"        // acknowledged or once read, and missing from the audit
	Duplicated Kind = "duplicated"  // one value at two offsets
	Diverged   Kind = "diverged"    // two values at one offset
	FailedRead Kind = "failed_read" // a write was refused, and then read
	Reordered  Kind = "reordered"   // a producer's offsets went back
	Skipped    Kind = "skipped"     // a consumer jumped ahead
	WentBack   Kind = "went_back"   // a consumer got an offset that it had passed
	Corrupt    Kind = "corrupt"     // bytes that nobody wrote, or a position that cannot be
	Returned   Kind = "returned"    // a deleted key has a value again
	Stale      Kind = "stale"       // an answer is older than what was known before the question
	DirtyRead  Kind = "dirty_read"  // a reader at read_committed got a part of a transaction that is open or aborted
	Torn       Kind = "torn"        // a transaction in doubt took effect only in part
	Unfenced   Kind = "unfenced"    // a commit was acknowledged after its transaction was aborted
)

// A few of each kind tell the story; one fault can touch millions of records.
const examplesPerKind = 3

// Report is the verdict on all that was seen.
type Report struct {
	Acknowledged int64 `json:"acknowledged"`
	Failed       int64 `json:"failed"`
	Unknown      int64 `json:"unknown"`
	// Read counts the distinct values that the audit found.
	Read     int64          `json:"read"`
	Faults   map[Kind]int64 `json:"faults"`
	Examples []string       `json:"examples"`
}

func (r *Report) fault(kind Kind, format string, args ...any) {
	r.Faults[kind]++
	if r.Faults[kind] <= examplesPerKind {
		r.Examples = append(r.Examples, string(kind)+": "+fmt.Sprintf(format, args...))
	}
}

// Report judges what was seen. Call it once an Audit has read the whole topic.
func (c *Checker) Report() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := Report{Faults: maps.Clone(c.found.Faults), Examples: slices.Clone(c.found.Examples)}
	for id := ID(1); id <= c.last; id++ {
		w := *c.write(id)
		switch {
		case w.has(acknowledged):
			r.Acknowledged++
		case w.has(failed):
			r.Failed++
		default:
			r.Unknown++
		}
		if w.has(audited) {
			r.Read++
		} else if w.has(acknowledged | read) {
			r.fault(Lost, "value %d is gone from %v", id, w.position())
		}
		if w.has(failed) && w.has(read) {
			r.fault(FailedRead, "value %d was refused, but is at %v", id, w.position())
		}
	}
	return r
}

// Err describes the faults, if there are any besides the tolerated kinds.
func (r Report) Err(tolerated ...Kind) error {
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(r.Faults)) {
		if !slices.Contains(tolerated, kind) {
			counts = append(counts, fmt.Sprintf("%d %s", r.Faults[kind], kind))
		}
	}
	if len(counts) == 0 {
		return nil
	}
	return fmt.Errorf("the history of %d acknowledged records has faults: %s\n  %s",
		r.Acknowledged, strings.Join(counts, ", "), strings.Join(r.Examples, "\n  "))
}
