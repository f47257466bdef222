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

func TestMarksAreCommittedWhileTheyRiseAndOutlastTheirDisk(t *testing.T) {
	r := newRig(t, five()...)
	r.marks = map[ids.Node]metadata.Mark{4: 7}
	r.pass(markEvery)
	index := r.state.Index
	if r.pass(3 * markEvery); r.state.Index != index {
		t.Error("a mark that stands still is committed again")
	}
	wiped := registration(4, "")
	wiped.Disk, r.marks[4] = 44, 1
	r.join(wiped)
	if r.pass(markEvery); r.state.Marks[4] != 7 || r.state.Marks[44] != 1 {
		t.Errorf("the marks are %v", r.state.Marks)
	}
}

// unproven is a partition on nodes 1 to 3 after node 1, which had been down, has rebuilt the quorum.
func unproven(t *testing.T) *rig {
	r := newRig(t, "", "", "")
	r.topic(1, 2, 3)
	r.kill(2, 3)
	r.state = r.state.Recovered(1, false)
	r.ends, r.marks = map[ids.Node]heartbeat.Log{1: {End: 300}}, map[ids.Node]metadata.Mark{1: 1}
	r.pass(time.Minute)
	return r
}

func TestOldMetadataElectsNobodyUntilAllCopiesAreCompared(t *testing.T) {
	r := unproven(t)
	names := func(p api.Problem) bool {
		return strings.Contains(p.Message, "newer records on nodes 2, 3") && strings.Contains(p.Remedy, "accept-loss")
	}
	if status := r.core.Status(1); status.PartitionsOffline != 1 || !slices.ContainsFunc(status.Problems, names) {
		t.Fatalf("the status is %+v", status)
	}
	r.ends[2], r.ends[3] = heartbeat.Log{End: 600}, heartbeat.Log{End: 599}
	r.join(registration(2, ""))
	r.join(registration(3, ""))
	if r.pass(time.Second); r.partition().Leader != 2 || r.partition().Unproven {
		t.Errorf("the partition is %+v", r.partition())
	}
}

func TestAcceptingALossElectsWhatIsLeft(t *testing.T) {
	r := unproven(t)
	refused := func(request api.LossRequest, words string) {
		t.Helper()
		if _, refusal := r.core.JudgeLoss(request); refusal == nil || !strings.Contains(refusal.Message, words) {
			t.Errorf("%+v: got %v, want %q", request, refusal, words)
		}
	}
	refused(api.LossRequest{}, "name topics")
	refused(api.LossRequest{Topics: []string{"u"}}, "no topic")
	refused(api.LossRequest{Topics: []string{"t"}, Partition: new(int32(1))}, "no partition 1")
	refused(api.LossRequest{All: true, Keep: 2}, "there is one on node 1")

	r.pass(calmPeriod)
	command, refusal := r.core.JudgeLoss(api.LossRequest{Topics: []string{"t"}})
	if refusal != nil {
		t.Fatal(refusal)
	}
	r.apply(metadata.Command{AcceptLoss: &command})
	if p := r.partition(); p.Leader != 1 || p.LossEpoch != p.Epoch {
		t.Errorf("the partition is %+v", p)
	}
	r.pass(calmPeriod)
	refused(api.LossRequest{All: true}, "no loss to accept")
}

func TestAForkIsNamedAndNeverSettledByDefault(t *testing.T) {
	r := newRig(t, "", "", "")
	r.topic(1, 2, 3)
	r.marks = map[ids.Node]metadata.Mark{1: 1, 2: 1, 3: 1}
	r.pass(calmPeriod)
	heard := r.board.Node(3)
	heard.Forked = []ids.Partition{r.partition().ID}
	forked := func(p api.Problem) bool { return p.Code == api.Forked && strings.Contains(p.Remedy, "--keep 3") }
	if status := r.core.Status(1); status.Healthy || !slices.ContainsFunc(status.Problems, forked) {
		t.Errorf("the status is %+v", status)
	}
	for keep, accepted := range map[int32]bool{0: false, 1: true, 2: false, 3: true} {
		if _, refusal := r.core.JudgeLoss(api.LossRequest{All: true, Keep: keep}); (refusal == nil) != accepted {
			t.Errorf("--keep %d: %v", keep, refusal)
		}
	}
}

func TestAfterALossNoShorterCopyStaysElectable(t *testing.T) {
	for name, command := range map[string]func(*rig) metadata.Command{
		"of a topic": func(r *rig) metadata.Command {
			loss := metadata.Loss{Partition: r.partition().ID, Version: r.partition().Version, Keep: metadata.Nodes{3, 4}}
			return metadata.Command{AcceptLoss: &metadata.AcceptLoss{Losses: []metadata.Loss{loss}}}
		},
		"of a node": func(*rig) metadata.Command {
			return metadata.Command{Remove: &metadata.Remove{Node: 5, AcceptLoss: true}}
		},
	} {
		r := newRig(t, five()...)
		r.topic(3, 4, 5)
		r.kill(3, 4, 5)
		r.pass(time.Second)
		for _, n := range []ids.Node{3, 4} {
			incomplete := registration(n, "")
			incomplete.Disk += 100
			r.join(incomplete)
		}
		r.ends = map[ids.Node]heartbeat.Log{3: {End: 1}, 4: {End: 600}}
		r.apply(command(r))
		if r.pass(time.Second); r.partition().Leader != 4 || r.partition().Complete().Has(3) {
			t.Errorf("%s: the partition is %+v", name, r.partition())
		}
	}
}
