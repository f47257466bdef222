package release

import (
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/client/api"
)

func TestAssess(t *testing.T) {
	type nodes = []api.NodeRelease
	up := func(id int32, maxLevel int) api.NodeRelease {
		return api.NodeRelease{ID: id, Up: true, MinLevel: 1, MaxLevel: maxLevel}
	}
	down := func(id int32, maxLevel int) api.NodeRelease {
		return api.NodeRelease{ID: id, MinLevel: 1, MaxLevel: maxLevel}
	}
	for name, c := range map[string]struct {
		level, asker Level
		nodes        nodes
		state        api.UpgradeState
		target       int
		blockers     []string
		next         string
	}{
		"at the top":            {2, 2, nodes{up(1, 2), down(2, 2)}, api.UpgradeFinished, 2, nil, ""},
		"all are old":           {1, 1, nodes{up(1, 1)}, api.UpgradeFinished, 1, nil, ""},
		"only the asker is new": {1, 2, nodes{up(1, 1)}, api.UpgradeBlocked, 2, []string{"node 1 runs"}, "restart node 1"},
		"only the asker is old": {1, 1, nodes{up(1, 2)}, api.UpgradeReady, 2, nil, "run `ebb upgrade finish`"},
		"new, though down":      {1, 2, nodes{up(1, 2), down(2, 2)}, api.UpgradeReady, 2, nil, "run `ebb upgrade finish`"},
		"one level at a time":   {1, 3, nodes{up(1, 3)}, api.UpgradeReady, 2, nil, "run `ebb upgrade finish`"},
		"some are old": {
			1, 2, nodes{up(1, 2), down(2, 1), up(3, 1)}, api.UpgradeBlocked, 2, []string{"node 2 is down", "node 3 runs"}, "start node 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := Assess(c.level, c.nodes, Release{MaxLevel: c.asker})
			if got.State != c.state || got.Level != int(c.level) || got.Target != c.target || !slices.Equal(got.Nodes, c.nodes) {
				t.Errorf("got %+v", got)
			}
			names := func(p api.Problem, want string) bool {
				return p.Code == api.Outdated && strings.HasPrefix(p.Message, want)
			}
			if !slices.EqualFunc(got.Blockers, c.blockers, names) {
				t.Errorf("the blockers are %+v", got.Blockers)
			}
			finished := c.state == api.UpgradeFinished
			if !strings.HasPrefix(got.NextStep, c.next) || finished != (got.NextStep == "") {
				t.Errorf("the next step is %q", got.NextStep)
			}
			if finished == slices.Contains(got.Brings, AcceptLoss.String()) || slices.Contains(got.Brings, Basics.String()) {
				t.Errorf("it brings %q", got.Brings)
			}
			if got.Brings == nil || got.Blockers == nil {
				t.Error("a list would be null in JSON")
			}
		})
	}
}

func TestAnnotateMatchesNodesByID(t *testing.T) {
	status := api.Status{Healthy: true, Nodes: []api.Node{{ID: 1}, {ID: 2}, {ID: 3}}}
	Annotate(&status, api.Upgrade{Level: 1, Target: 2, Nodes: []api.NodeRelease{{ID: 3, Version: "c"}, {ID: 1, Version: "a"}, {ID: 4, Version: "d"}}})
	want := []api.Node{{ID: 1, Version: "a"}, {ID: 2}, {ID: 3, Version: "c"}}
	if !slices.Equal(status.Nodes, want) || status.Level != 1 || !status.UpgradeUnfinished || !status.Healthy {
		t.Errorf("during an upgrade: %+v", status)
	}
	Annotate(&status, api.Upgrade{Level: 2, Target: 2})
	if status.Level != 2 || status.UpgradeUnfinished {
		t.Errorf("after it: %+v", status)
	}
}
