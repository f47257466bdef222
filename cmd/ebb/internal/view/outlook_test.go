package view

import (
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/client/api"
)

func planned(o api.Outlook) api.Job {
	return api.Job{Kind: api.KindRebalance, Node: -1, State: api.JobPlanned, BytesLeft: 1024, Outlook: &o}
}

func TestAPlanSaysWhatWouldMoveAndWhy(t *testing.T) {
	lead := api.Change{Topic: "t", From: []int32{1, 2}, To: []int32{2, 1}, Reason: api.ForTopicLeaders}
	move := api.Change{Topic: "t", Partition: 1, From: []int32{1, 2}, To: []int32{1, 3}, Bytes: 1024, Reason: "a_later_reason"}
	node := api.NodeOutlook{Node: 1, Before: api.Load{Replicas: 2, Leaders: 2, DiskShare: 0.5}, After: api.Load{Replicas: 2, Leaders: 1, DiskShare: 0.25}}
	for _, c := range []struct {
		outlook     api.Outlook
		want, never string
	}{
		{api.Outlook{}, "has nothing to do", "feasible"},
		{api.Outlook{Partial: true}, "ran out of time", "no move would improve"},
		{api.Outlook{Nodes: []api.NodeOutlook{node}}, "1 2 2 -> 1 0 B 50% -> 25% 0 B/s", "REASON"},
		{api.Outlook{Changes: []api.Change{lead}}, "only 1 leadership; no data is copied", "Duration"},
		{api.Outlook{Changes: []api.Change{lead}}, "t/0 1,2 -> 2,1 nothing evens out the topic's leaders", "partial"},
		{api.Outlook{Changes: []api.Change{lead, move}}, "1 KiB in 1 replica, and 1 leadership", "more move"},
		{api.Outlook{Changes: []api.Change{move}}, "t/1 1,2 -> 1,3 1 KiB a_later_reason", "only"},
		{api.Outlook{Changes: []api.Change{move}, Partial: true}, "This plan is partial", "nothing to do"},
		{api.Outlook{Changes: append(slices.Repeat([]api.Change{lead}, maxChanges), move, move)}, "and 2 more moves; --json", "t/1"},
	} {
		got := strings.Join(strings.Fields(strings.Join(Job(planned(c.outlook)), " ")), " ")
		if !strings.Contains(got, c.want) || strings.Contains(got, c.never) {
			t.Errorf("want %q and not %q in: %s", c.want, c.never, got)
		}
	}
}

func TestAReliefIsNotShownAsADrain(t *testing.T) {
	if got := Job(api.Job{Kind: api.KindRelief, Node: -1, State: api.JobRunning})[0]; got != "Relief of filling disks: running." {
		t.Error(got)
	}
}
