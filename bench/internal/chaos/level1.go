package chaos

import (
	"slices"

	"github.com/ebb/ebb/bench/checker"
)

// A cluster is no better than its oldest node. This file has what the release of level 1 fails by itself,
// and what a run therefore leaves out until the upgrade is finished.

// tooHardForLevel1 reports whether it loses records or stalls under a kind of fault, or lacks what the fault is aimed at.
func tooHardForLevel1(k kind) bool {
	return slices.Contains([]string{"restore", restoreAll, noSpace, "few-files", "throttle", "relay", "no-dial", midForward}, k.name)
}

// toleratedInKeys lists what the compacted topic may show. A copy that level 1 makes can bring a deleted key back.
func (l *load) toleratedInKeys() []checker.Kind {
	if l.mixed {
		return []checker.Kind{checker.Returned}
	}
	return nil
}

// judgesAnswers reports whether a stale answer is a fault. A leader of level 1 holds no lease, and waits for none to end.
func (l *load) judgesAnswers() bool { return !l.mixed }
