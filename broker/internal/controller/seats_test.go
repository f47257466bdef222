package controller

import (
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// Every change on the way is checked too: it leaves a working majority, with the controller in it.
func TestSeats(t *testing.T) {
	type voters = []ids.Member
	nodes := func(n int) []string { return make([]string, n) }
	wipe := func(r *rig) {
		r.kill(2)
		r.pass(time.Second)
		r.join(metadata.Register{Node: 2, Member: 22, Disk: 22, Release: release.This()})
	}
	for name, c := range map[string]struct {
		racks []string
		event func(*rig)
		want  voters
	}{
		"two nodes have one voter": {nodes(2), func(*rig) {}, voters{1}},
		"five have three":          {nodes(5), func(*rig) {}, voters{1, 2, 3}},
		"spread over racks":        {[]string{"a", "a", "a", "b", "c"}, func(*rig) {}, voters{1, 4, 5}},
		"a new rack takes a seat":  {[]string{"a", "a", "b"}, func(r *rig) { r.join(registration(4, "c")) }, voters{1, 3, 4}},
		"a third that lags brings no second voter": {nodes(2), func(r *rig) {
			r.lagging = metadata.Nodes{3}
			r.join(registration(3, ""))
		}, voters{1}},
		"a restart changes nothing":    {nodes(4), func(r *rig) { r.kill(2) }, voters{1, 2, 3}},
		"a long absence does":          {nodes(4), func(r *rig) { r.kill(2); r.pass(r.state.Settings.RepairAfter) }, voters{1, 3, 4}},
		"but not without a substitute": {nodes(3), func(r *rig) { r.kill(2); r.pass(r.state.Settings.RepairAfter) }, voters{1, 2, 3}},
		"a drained voter":              {nodes(4), func(r *rig) { r.drain(2) }, voters{1, 3, 4}},
		"a drained controller":         {nodes(4), func(r *rig) { r.drain(1) }, voters{2, 3, 4}},
		"a dead voter is drained":      {nodes(4), func(r *rig) { r.kill(2); r.drain(2) }, voters{1, 3, 4}},
		"two drained of five":          {nodes(5), func(r *rig) { r.drain(1); r.drain(2) }, voters{3, 4, 5}},
		"the seat goes after the data": {nodes(4), func(r *rig) { r.topic(2); r.drain(2) }, voters{1, 2, 3}},
		"the substitute lags":          {nodes(4), func(r *rig) { r.lagging = metadata.Nodes{4}; r.drain(2) }, voters{1, 2, 3}},
		"three shrink to one":          {nodes(3), func(r *rig) { r.drain(3) }, voters{1}},
		"and to the one that works":    {nodes(3), func(r *rig) { r.kill(2); r.drain(1) }, voters{3}},
		"the only voter is drained":    {nodes(2), func(r *rig) { r.drain(1) }, voters{2}},
		"a cancel fills the seats again": {nodes(3), func(r *rig) {
			r.drain(3)
			r.pass(5 * time.Second)
			r.apply(metadata.Command{Cancel: &metadata.Cancel{Kind: metadata.KindDrain, Node: 3}})
		}, voters{1, 2, 3}},
		"a removed voter": {nodes(4), func(r *rig) {
			r.kill(2)
			r.pass(time.Second)
			r.apply(metadata.Command{Remove: &metadata.Remove{Node: 2}})
		}, voters{1, 3, 4}},
		"a wiped voter that lags": {nodes(3), func(r *rig) { r.lagging = metadata.Nodes{2}; wipe(r) }, voters{1, 2, 3}},
		"one that has caught up":  {nodes(3), wipe, voters{1, 3, 22}},
		"after a recovery":        {nodes(4), func(r *rig) { r.kill(2); r.state = r.state.Recovered(1, true) }, voters{1, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.racks...)
			c.event(r)
			if r.pass(time.Minute); !slices.Equal(r.state.Voters, c.want) {
				t.Errorf("the voters are %v, want %v", r.state.Voters, c.want)
			}
			for _, m := range r.state.Learners {
				if n := r.state.NodeOf(m); n == nil || n.Removed {
					t.Errorf("member %d is no node's, and still a learner", m)
				}
			}
		})
	}
}

func TestTheControllersRoleLeavesANodeThatMayStop(t *testing.T) {
	maintain := func(r *rig, nodes ...ids.Node) {
		for _, n := range nodes {
			r.apply(metadata.Command{Maintenance: &metadata.Maintenance{Node: n, On: true}})
		}
	}
	stop := func(r *rig, n ids.Node) { r.apply(metadata.Command{Stop: new(r.state.Node(n).Process())}) }
	for name, c := range map[string]struct {
		event func(*rig)
		want  ids.Node
	}{
		"on a stop":                          {func(r *rig) { stop(r, 1) }, 2},
		"not for one that stops too":         {func(r *rig) { stop(r, 1); stop(r, 2) }, 3},
		"not for one that is down":           {func(r *rig) { r.kill(2); maintain(r, 1) }, 3},
		"not when all are in maintenance":    {func(r *rig) { maintain(r, 1, 2, 3) }, 1},
		"for maintenance rather than a stop": {func(r *rig) { maintain(r, 2, 3); stop(r, 1) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "", "", "")
			c.event(r)
			if r.pass(10 * time.Second); r.seat.Node != c.want || r.seat.Term > 2 {
				t.Errorf("node %d is the controller in term %d, want %d", r.seat.Node, r.seat.Term, c.want)
			}
		})
	}
}
