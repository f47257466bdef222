package view

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/problem"
)

const unruly = "a\x1b[2J\r\n\t\u009b\u202e\x7f\U000e0001é"

func TestNamesStayText(t *testing.T) {
	const want = `a\x1b[2J\r\n\t\u009b\u202e\x7f\U000e0001é`
	problems := []api.Problem{{Message: unruly, Remedy: unruly, Partitions: []string{unruly}}}
	job := api.Job{State: api.JobBlocked, Blockers: problems, Clients: []api.Client{{ClientID: unruly, Host: unruly}},
		Receipt: &api.Receipt{Events: []api.Event{{What: unruly}}}}
	group := client.Group{Name: unruly, Members: []client.GroupMember{{ClientID: unruly}}, Partitions: []client.GroupPartition{{Topic: unruly}}}
	for name, text := range map[string]Text{
		"job": Job(job), "plan": Job(api.Job{State: api.JobPlanned, Thin: []string{unruly}}), "frame": JobFrame(job).problems(),
		"status": Status(api.Status{Problems: problems, Nodes: []api.Node{{Rack: unruly}}}),
		"groups": Groups([]client.Group{group}), "group": Group(group), "topics": Topics([]client.Topic{{Name: unruly}}),
		"topic":   Topic(TopicReport{Name: unruly, Settings: []client.TopicSetting{{Value: unruly}}}),
		"version": Nodes(api.Status{Nodes: []api.Node{{Version: unruly}}}),
		"upgrade": Upgrade(api.Upgrade{Nodes: []api.NodeRelease{{Version: unruly}}, Blockers: problems, NextStep: unruly}),
		"finish":  Finish(api.Upgrade{Raised: true, Brings: []string{unruly}}),
		"outlook": Job(planned(api.Outlook{Changes: []api.Change{{Topic: unruly, From: []int32{1}, To: []int32{2}, Reason: unruly}}})),
		"removal": Removal(api.Removal{Lost: []string{unruly}}),
	} {
		if all := strings.Join(text, " "); !strings.Contains(all, want) || strings.ContainsAny(all, "\x1b\r\n\t\u009b\u202e\x7f") {
			t.Errorf("%s: %q", name, all)
		}
	}
}

func TestJSONIsSafeAndExact(t *testing.T) {
	var out strings.Builder
	var back string
	if err := JSON(&out, unruly); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != unruly {
		t.Fatalf("%q came back as %q, %v", out.String(), back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); Safe(line) != line {
		t.Errorf("%q is not safe", line)
	}
}

func TestOnlyTheVerdictSaysSafe(t *testing.T) {
	for _, state := range []api.JobState{
		api.JobNone, api.JobScheduled, api.JobQueued, api.JobRunning, api.JobPaused, api.JobBlocked, api.JobDone, api.JobCancelled,
	} {
		if got := Job(api.Job{Kind: api.KindDrain, Node: 4, State: state})[0]; !strings.Contains(got, "NOT safe to stop") {
			t.Errorf("%s: %q", state, got)
		}
	}
	if got := Job(api.Job{Kind: api.KindDrain, Node: 4, State: api.JobDone, SafeToStop: true})[0]; got != "Node 4 is drained and safe to stop." {
		t.Errorf("safe: %q", got)
	}
}

func TestLogTellsNewsOnce(t *testing.T) {
	var out strings.Builder
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	p := &Progress{out: &out, began: began}
	blocked := func(node int, since problem.Figure) Frame {
		cause := problem.Cause{Code: api.NodeDown}
		cause.Say("node %d is down for %s", node, since)
		return Frame{Topic: "blocked", Figures: "3%", Label: "Blocked", Problems: []api.Problem{cause.Problem()}}
	}
	for i, f := range []Frame{
		{Topic: "running", Figures: "1%"},
		{Topic: "running", Figures: "2%"},
		{Topic: "running", Figures: "3%"},
		blocked(2, "1s"),
		blocked(2, "2s"),
		blocked(3, "1s"),
	} {
		p.log(f, began.Add(time.Duration(i)*time.Second))
	}
	const want = `00:00:00 running, 1%
00:00:02 running, 3%
00:00:03 blocked, 3%
  Blocked (node_down): node 2 is down for 1s
00:00:05 blocked, 3%
  Blocked (node_down): node 3 is down for 1s
`
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}

func TestBlockIsRedrawnInPlace(t *testing.T) {
	var out strings.Builder
	p := &Progress{out: &out, size: func() (int, int) { return 6, 4 }}
	p.Show(Frame{Topic: "1234567"})
	p.Show(Frame{Topic: "a", Block: Text{"b", "c", "d"}})
	p.Clear()
	if want := "12345\n67\n\r\x1b[2A\x1b[Ja\n  b\n  c\n\r\x1b[3A\x1b[J"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
