package release

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
)

// Assess says how far the upgrade of a cluster has come. The nodes are all that have
// not been removed. An ebb that supports a higher level than they do may be the one that asks.
func Assess(level Level, nodes []api.NodeRelease, asker Release) api.Upgrade {
	u := api.Upgrade{
		State:    api.UpgradeFinished,
		Level:    int(level),
		Target:   int(level),
		Nodes:    nodes,
		Brings:   []string{},
		Blockers: []api.Problem{},
	}
	reachesHigher := func(n api.NodeRelease) bool { return n.MaxLevel > u.Level }
	if asker.MaxLevel <= level && !slices.ContainsFunc(nodes, reachesHigher) {
		return u
	}

	u.State = api.UpgradeReady
	u.Target++
	u.Brings = Level(u.Target).Brings()
	u.NextStep = "run `ebb upgrade finish` once you are sure: after it, no node can go back"
	for _, n := range nodes {
		if !reachesHigher(n) {
			Block(&u, outdated(n, u.Target))
		}
	}
	return u
}

// Block adds a reason why an upgrade cannot be finished. The remedy of the first is the next step.
func Block(u *api.Upgrade, blocker api.Problem) {
	u.State = api.UpgradeBlocked
	u.Blockers = append(u.Blockers, blocker)
	u.NextStep = u.Blockers[0].Remedy
}

func outdated(n api.NodeRelease, target int) api.Problem {
	p := api.Problem{
		Code:       api.Outdated,
		Message:    fmt.Sprintf("node %d runs an ebb that does not support level %d", n.ID, target),
		Remedy:     fmt.Sprintf("restart node %d with the newer ebb", n.ID),
		Partitions: []string{},
	}
	if !n.Up {
		p.Message = fmt.Sprintf("node %d is down, and has not reported that it supports level %d", n.ID, target)
		p.Remedy = fmt.Sprintf("start node %d with the newer ebb; only if it will not return, run `ebb node remove %[1]d`", n.ID)
	}
	return p
}

// Annotate adds the level and the nodes' versions to a status.
func Annotate(status *api.Status, u api.Upgrade) {
	status.Level = u.Level
	status.UpgradeUnfinished = u.Target > u.Level
	for i, n := range status.Nodes {
		found := slices.IndexFunc(u.Nodes, func(r api.NodeRelease) bool { return r.ID == n.ID })
		if found >= 0 {
			status.Nodes[i].Version = u.Nodes[found].Version
		}
	}
}
