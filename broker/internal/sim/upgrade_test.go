package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

// raiseFor is how long a finish tries, as in package upgrade.
const raiseFor = 6 * time.Second

// tendUpgrade is an operator who upgrades nodes, has second thoughts, and tries to finish whether or not it is time.
func (w *world) tendUpgrade() {
	mayFinish := w.determined || !w.hesitant
	switch {
	case mayFinish && w.oneIn(2):
		w.finishUpgrade()
	case !mayFinish && w.oneIn(2):
		w.followRemedies()
	case !w.mayStrike():
	case !w.determined && w.oneIn(w.wayBackOdds):
		w.victim().restartWith(older)
	default:
		w.upgradeNode()
	}
}

// upgradeNode restarts one of the nodes that run the older release.
func (w *world) upgradeNode() {
	outdated := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool {
		return m.process == nil || m.process.stopping || m.release != older
	})
	if len(outdated) > 0 {
		pick(w, outdated...).restartWith(newer)
	}
}

// finishUpgrade is `ebb upgrade finish`, through any node that knows the command.
func (w *world) finishUpgrade() {
	if p := w.anyServing(); p != nil && p.release == newer {
		w.after(0, p, func() { p.raise(w.now + raiseFor) })
	}
}

// raise stands in for that of package upgrade.
func (p *process) raise(deadline time.Duration) {
	w := p.w
	p.read(func(o quorum.Outcome) {
		switch {
		case w.now > deadline:
			return
		case o.Err != nil:
			p.raise(deadline)
			return
		}
		described, command := p.planUpgrade()
		w.tell("operator: finish through node %d: %s %v", p.id, described.State, described.Blockers)
		switch described.State {
		case api.UpgradeReady:
			w.after(w.ambushFinish(p), p, func() { p.proposeRaise(command, deadline) })
		case api.UpgradeBlocked:
			w.counts[refusedFinishes]++
			w.removeBlockers(command.Nodes)
			if w.stormy && w.oneIn(4) {
				p.proposeRaise(command, deadline) // The quorum must refuse it too, whatever the proposer has checked.
			}
		}
	})
}

func (p *process) planUpgrade() (api.Upgrade, metadata.Raise) {
	state := p.core.State()
	installs := state.Installs()
	p.completeInstalls(installs)
	var nodes []api.NodeRelease
	for _, install := range installs {
		n := state.Node(install.Node)
		nodes = append(nodes, api.NodeRelease{ID: int32(n.ID), Up: n.Up, MaxLevel: int(install.Release.OrFirst().MaxLevel)})
	}
	return release.Assess(state.Level, nodes, p.release), metadata.Raise{To: state.Level + 1, Nodes: installs}
}

func (p *process) proposeRaise(command metadata.Raise, deadline time.Duration) {
	w := p.w
	id := p.request(deadline-w.now, func(o quorum.Outcome) {
		w.tell("operator: the finish through node %d ends with error %v", p.id, o.Err)
		if refusal, refused := errors.AsType[*metadata.Error](o.Err); refused && refusal.Kind == metadata.Stale {
			w.counts[overtakenFinishes]++
			p.raise(deadline)
		}
	})
	w.raises[id] = true
	p.core.Propose(id, metadata.Command{Raise: &command})
}

// ambushFinish often strikes between the plan of a finish and its commit, and returns how long the proposal is held up.
// A seed has few finishes that can succeed, so faults at random times would seldom hit one.
func (w *world) ambushFinish(proposer *process) (delay time.Duration) {
	if !w.mayStrike() || w.oneIn(4) {
		return 0
	}
	if w.disasters > 0 && !w.underWay && w.oneIn(2) {
		w.disaster()
		return w.upTo(100 * ms)
	}
	controller, target := proposer.machine, w.machine(w.anyNode())
	if p := w.controller(); p != nil {
		controller = p.machine
	}
	goBack := func(m *machine) {
		w.fault(m, "back to the older release, during a finish")
		m.nextRelease = older
		m.crash(true, w.upTo(10*ms))
	}
	if w.oneIn(2) {
		goBack(target)
		return w.upTo(100*ms + 10*w.latency) // Its registration and the Raise then reach the leader at about the same time.
	}
	strike := pick(w, goBack, w.crash, w.isolate, w.stallDisk, w.powerCut)
	target = pick(w, target, controller, controller, proposer.machine)
	w.after(w.upTo(2*(w.latency+w.syncTime)), nil, func() {
		if w.mayStrike() {
			strike(target)
		}
	})
	return 0
}

// removeBlockers follows the remedy for a node that blocks the finish and will not return.
func (w *world) removeBlockers(installs []metadata.Install) {
	if !w.determined || len(w.torn) > 0 {
		return
	}
	for _, install := range installs {
		if n := install.Node; w.machine(n).gone && !install.Release.Supports(release.Highest) {
			w.tell("operator: remove node %d, which blocks the finish", n)
			w.counts[deadBlockers]++
			w.removeNode(n, w.losesWith(n) && !w.anyRot())
		}
	}
}

// losesWith reports whether the removal of a node is refused for good unless the operator accepts a loss.
func (w *world) losesWith(n ids.Node) bool {
	remains := func(other ids.Node) bool { return !w.machine(other).gone }
	for _, p := range w.truth.Partitions() {
		if p.Replicas.Has(n) && !slices.ContainsFunc(p.Complete(), remains) {
			return true
		}
	}
	return len(w.truth.Unproven(n)) > 0
}

// heedRefusal has the operator see the upgrade through, if a remedy was refused for the cluster's level.
func (w *world) heedRefusal(outcome, lacking error) {
	if lacking != nil && outcome != nil && outcome.Error() == lacking.Error() {
		w.tell("operator: %v", outcome)
		w.counts[deferredRemedies]++
		w.determined = true
	}
}

// unsettledLevel takes the next steps of an upgrade that is not finished.
func (w *world) unsettledLevel() string {
	if w.truth.Level == release.Highest {
		return ""
	}
	if len(w.torn) == 0 {
		w.upgradeNode()
	}
	w.finishUpgrade()
	return fmt.Sprintf("the cluster is at level %d, with %+v", w.truth.Level, w.truth.Installs())
}
