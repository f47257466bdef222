package controller

import (
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

func TestAFullDiskIsNotHealthy(t *testing.T) {
	r := newRig(t, "", "", "")
	r.topic(1, 2, 3)
	r.amend = func(report *heartbeat.Report) { report.Full = report.Node == 2 }
	r.pass(time.Second)
	r.expectOnly(api.NoSpace, "node 2")
}

func TestANodeThatMissesTheMetadataIsNotHealthy(t *testing.T) {
	r := newRig(t, "", "", "")
	stuckAt := r.state.Index
	r.topic(3, 1, 2)
	r.amend = func(report *heartbeat.Report) {
		if report.Node == 3 {
			report.Index = stuckAt
		}
	}
	r.pass(stuckAfter + time.Second)
	r.expectOnly(api.WritesBlocked, "node 3 does not take in")
}

func TestAnOverdueTransactionIsAProblemThatLeavesTheClusterHealthy(t *testing.T) {
	r := newRig(t, "", "", "")
	r.topic(1, 2, 3)
	for age, problems := range map[time.Duration]int{15 * time.Minute: 0, time.Hour: 1} {
		r.amend = func(report *heartbeat.Report) {
			ages := map[ids.Node]time.Duration{1: time.Second, 2: age, 3: time.Minute}
			report.Oldest = heartbeat.Transaction{Partition: r.partition().ID, Producer: int64(report.Node), Age: ages[report.Node]}
		}
		r.pass(time.Second)
		status := r.core.Status(1)
		want := api.OldestTransaction{Partition: "t/0", ProducerID: 2, AgeSeconds: age.Seconds()}
		if *status.OldestTransaction != want || !status.Healthy || len(status.Problems) != problems {
			t.Errorf("at %v the status is %+v, with %+v", age, status, status.OldestTransaction)
		}
	}
}

func TestAStatusWithoutAQuorumGoesByWhoAnswers(t *testing.T) {
	r := newRig(t, "", "", "", "", "")
	for _, c := range []struct {
		roll    problem.RollCall
		words   string
		rebuild bool
	}{
		{problem.RollCall{Answering: metadata.Nodes{1, 4, 5}, Silent: metadata.Nodes{2, 3}}, "silent: nodes 2, 3", true},
		{problem.RollCall{Answering: metadata.Nodes{1, 2, 4, 5}, Silent: metadata.Nodes{3}}, "silent: node 3", false},
		{problem.RollCall{Answering: metadata.Nodes{1, 4, 5}, Rejecting: metadata.Nodes{2, 3}}, "away: nodes 2, 3", false},
	} {
		status := statusWithoutQuorum(r.core.View, c.roll)
		cause := status.Problems[0]
		if status.Healthy || !strings.Contains(cause.Message, c.words) || strings.Contains(cause.Remedy, "--recover-quorum") != c.rebuild {
			t.Errorf("%+v: healthy=%v, %+v", c.roll, status.Healthy, cause)
		}
		for _, n := range status.Nodes {
			if answers := c.roll.Answering.Has(ids.Node(n.ID)); n.Up != answers || n.Unknown == answers {
				t.Errorf("%+v: %+v", c.roll, n)
			}
		}
	}
}
