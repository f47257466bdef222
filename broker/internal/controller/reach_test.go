package controller

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// block has some nodes fail to dial node 4, which all the rest reach.
func (r *rig) block(from ...ids.Node) {
	const to = 4
	r.amend = func(report *heartbeat.Report) {
		switch {
		case slices.Contains(from, report.Node):
			report.Unreached = metadata.Nodes{to}
		case report.Node != to:
			report.Reached = metadata.Nodes{to}
		}
	}
}

// expectOnly wants a cluster that is not healthy, for one kind of reason.
func (r *rig) expectOnly(code api.ProblemCode, words string) {
	r.t.Helper()
	status := r.core.Status(r.seat.Node)
	other := func(p api.Problem) bool { return p.Code != code || !strings.Contains(p.Message, words) }
	if status.Healthy || len(status.Problems) == 0 || slices.ContainsFunc(status.Problems, other) {
		r.t.Fatalf("want only %s with %q, got healthy=%v and %+v", code, words, status.Healthy, status.Problems)
	}
}

func (r *rig) expectLeader(want ids.Node) {
	r.t.Helper()
	if got := r.partition().Leader; got != want {
		r.t.Fatalf("node %d leads, want %d", got, want)
	}
}

func TestANodeThatNobodyCanDialIsFencedUntilTheyCan(t *testing.T) {
	r := newRig(t, "", "", "", "")
	r.topic(4, 1, 2)
	r.block(1, 2, 3)
	r.pass(2 * time.Second)
	r.expectDown()
	r.expectOnly(api.Unreachable, "node 4 runs, but nodes 1, 2, 3 cannot reach")

	r.pass(r.state.Settings.SessionTimeout)
	r.expectLeader(1)
	r.elect(2)
	r.pass(time.Minute)
	r.expectDown(4)
	r.expectOnly(api.Unreachable, "fenced until they can")

	r.block()
	r.pass(time.Second)
	r.expectDown()
}

func TestOneNodesWordFencesNobody(t *testing.T) {
	r := newRig(t, "", "", "", "")
	r.topic(4, 1, 2)
	r.block(2)
	r.pass(time.Minute)
	r.expectDown()
	r.expectLeader(4)
	r.expectOnly(api.Unreachable, "node 2 cannot reach")
}

func TestALeaderThatOnlyItsFollowersCannotDialIsDeposed(t *testing.T) {
	r := newRig(t, "", "", "", "", "", "")
	r.topic(4, 5, 6)
	r.block(5, 6)
	r.pass(r.state.Settings.SessionTimeout + time.Second)
	r.expectDown()
	r.expectLeader(5)
}

func TestAnUnreachableNodeKeepsWhatOnlyItCanServe(t *testing.T) {
	r := newRig(t, "", "", "", "")
	r.topic(4, 1, 2)
	r.apply(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "sole", ID: ids.Topic{2}, Assignment: []metadata.Nodes{{4}}}})
	r.block(1, 2, 3)
	r.pass(r.state.Settings.SessionTimeout + time.Second)
	r.expectLeader(1)
	if leader := r.state.Topic("sole").Partitions[0].Leader; leader != 4 {
		t.Fatalf("the only copy is led by %d", leader)
	}
	r.expectOnly(api.Unreachable, "node 4")
}
