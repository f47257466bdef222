package sim

import (
	"errors"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// Both releases run the same cores. They differ in the levels that they support, and in what level1_test.go has.
var (
	older = release.Release{Version: "older", MinLevel: release.Lowest, MaxLevel: release.Lowest}
	newer = release.Release{Version: "newer", MinLevel: release.Lowest, MaxLevel: release.Highest}
)

// firstRelease is what a new machine has installed. The founder's decides the cluster's level.
func (w *world) firstRelease() release.Release {
	isFounder := len(w.machines) == 0
	if w.upgrading && (isFounder || w.oneIn(2)) {
		return older
	}
	return newer
}

// chooseRelease sets the release for a start. Any restart may be a step up or back.
func (m *machine) chooseRelease() {
	w, was := m.w, m.release
	switch {
	case !w.upgrading:
	case w.healing:
		m.release = newer
	case !w.mayStrike():
	case m.nextRelease != release.Release{}:
		m.release = m.nextRelease
	case w.determined || w.oneIn(3):
		m.release = newer
	case w.oneIn(w.wayBackOdds):
		m.release = older
	}
	m.nextRelease = release.Release{}
	if m.release != was {
		w.tell("operator: node %d gets the %s release", m.id, m.release.Version)
	}
}

// restartWith has a node stop or crash, and start again with a release.
func (m *machine) restartWith(r release.Release) {
	w, p := m.w, m.process
	m.nextRelease = r
	if p != nil && p.set != nil && w.oneIn(3) {
		w.after(0, p, p.stop)
		return
	}
	m.crash(true, w.upTo(pick(w, 10*ms, 500*ms)))
}

// adoptLevel stands in for that of package membership. It reports whether the process may go on.
//
// A real node also learns of the level from the hellos of the others. That is left out, so that
// an older release gets as far as it would if the finish came just after those.
func (p *process) adoptLevel() bool {
	state := p.core.State()
	switch {
	case state == nil:
	case !p.release.Supports(state.Level):
		p.turnAway("the metadata")
		return false
	default:
		p.marked = max(p.marked, state.Level)
	}
	return true
}

// isUnsupported reports whether a registration was refused for its release.
func isUnsupported(outcome error) bool {
	refusal, refused := errors.AsType[*metadata.Error](outcome)
	return refused && refusal.Kind == metadata.Conflict
}

// turnAway ends a start, after which the operator puts the newer release back.
func (m *machine) turnAway(by string) {
	w := m.w
	w.tell("node %d is turned away by %s", m.id, by)
	if m.release != older || !w.raiseLogged {
		w.fail("only a finish ends the way back", "node %d, of the %s release, is turned away by %s", m.id, m.release.Version, by)
	}
	w.counts[turnedAway]++
	m.release = newer
	away := w.upTo(time.Second)
	if p := m.process; p != nil {
		p.exit(away)
		return
	}
	w.after(away, nil, m.start)
}
