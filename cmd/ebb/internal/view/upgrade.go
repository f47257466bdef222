package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
)

// Upgrade describes an upgrade: the level, each node's version, and the next step.
func Upgrade(u api.Upgrade) Text {
	var t Text
	switch u.State {
	case api.UpgradeFinished:
		t.Addf("The cluster is at level %d, the highest that its nodes support.", u.Level)
	case api.UpgradeReady:
		t.Addf("The cluster is at level %d, and every node supports level %d.", u.Level, u.Target)
	default:
		t.Addf("The cluster is at level %d, and cannot go to level %d yet.", u.Level, u.Target)
	}
	stale := slices.ContainsFunc(u.Blockers, func(p api.Problem) bool { return p.Code == api.NoQuorum })
	t.Section(table("NODE\tADDRESS\tUP\tLEVELS\tVERSION", u.Nodes, func(n api.NodeRelease) []string {
		levels := choose(n.MinLevel == n.MaxLevel, number(n.MaxLevel), fmt.Sprintf("%d-%d", n.MinLevel, n.MaxLevel))
		up := choose(stale, unknown, choose(n.Up, "yes", "NO"))
		return []string{number(n.ID), n.Address, up, levels, cmp.Or(n.Version, unknown)}
	}))
	t.Section(Problems("Blocked", u.Blockers))
	if u.NextStep != "" {
		t.Section(Linef("Next: %s.", u.NextStep))
	}
	return t
}

// Finish reports what a finish has done, or in a dry run would do.
func Finish(u api.Upgrade) Text {
	var t Text
	switch {
	case u.Raised:
		t.Addf("The cluster is now at level %d, and no node can go back. That brings:", u.Level)
	case u.State == api.UpgradeReady:
		t.Addf("Nothing has changed. A finish would raise the cluster from level %d to %d, and no node could go back. That brings:",
			u.Level, u.Target)
	case u.State == api.UpgradeFinished:
		t.Addf("The upgrade is finished: the cluster is at level %d, the highest that its nodes support.", u.Level)
	default:
		t.Addf("The cluster stays at level %d: not every node supports level %d.", u.Level, u.Target)
		return append(t, Problems("Blocked", u.Blockers).indented()...)
	}
	for _, feature := range u.Brings {
		t.Addf("  %s", feature)
	}
	for _, id := range u.Unconfirmed {
		t.Addf("Node %d did not answer. It takes on the level when it returns, which it can only with the newer ebb.", id)
	}
	return t
}
