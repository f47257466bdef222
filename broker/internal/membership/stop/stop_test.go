package stop

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

var (
	announced = time.Unix(1_700_000_000, 0)
	topic     = ids.Topic{1}
	first     = ids.Partition{Topic: topic}
	second    = ids.Partition{Topic: topic, Index: 1}
)

// scene is a view from node 1, which has announced its stop. Nodes 1 to 3 vote, node 2 is
// the controller, and node 1 leads the two partitions of "a", which are current on all three.
type scene struct{ View }

func newScene(t *testing.T, change func(*scene)) *scene {
	t.Helper()
	state := metadata.Found("test", metadata.Register{Node: 1, Member: 1, Disk: 1})
	state, _, err := state.Apply(state.Index+1, metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "a", ID: topic, Partitions: 2}})
	if err != nil {
		t.Fatal(err)
	}
	state.Nodes = []*metadata.Node{{ID: 1, Member: 1, Up: true, Stopping: true}, {ID: 2, Member: 2, Up: true}, {ID: 3, Member: 3, Up: true}}
	state.Voters = []ids.Member{1, 2, 3}
	state.Settings.ReplicaLagTime = 10 * time.Second
	for _, p := range state.Partitions() {
		*p = metadata.Partition{ID: p.ID, Leader: 1, Replicas: metadata.Nodes{1, 3, 2}, ISR: metadata.Nodes{1, 3, 2}}
	}
	s := &scene{View{Self: metadata.Process{Node: 1, Incarnation: 7}, State: state, Controller: 2, Now: announced}}
	if change != nil {
		change(s)
	}
	return s
}

func (s *scene) partition(id ids.Partition) *metadata.Partition {
	_, p := s.State.Partition(id)
	return p
}

func (s *scene) onlyCopy() {
	s.partition(first).Replicas = metadata.Nodes{1}
	s.partition(first).ISR = metadata.Nodes{1}
}

func (s *scene) othersStop() {
	s.State.Node(2).Stopping = true
	s.State.Node(3).Up = false
}

func (s *scene) controls() { s.Controller = 1 }

func (s *scene) hasJob(kind metadata.JobKind, node ids.Node, phase metadata.Phase) {
	s.State.Jobs = append(s.State.Jobs, &metadata.Job{Kind: kind, Node: node, Phase: phase})
}

func blocked(codes ...api.ProblemCode) api.Job {
	job := api.Job{State: api.JobBlocked}
	for _, code := range codes {
		job.Blockers = append(job.Blockers, api.Problem{Code: code, Message: string(code), Remedy: "mend " + string(code)})
	}
	return job
}

// expectWait takes "" for no wait, and otherwise the beginning of what is waited for.
func expectWait(t *testing.T, got *Wait, want string) {
	t.Helper()
	if (got == nil) != (want == "") || got != nil && !strings.HasPrefix(got.What(), want) {
		t.Errorf("it waits for %+v, want %q", got, want)
	}
}

func TestHandover(t *testing.T) {
	const others, voter = "the other nodes to say", "another voter"
	one, late := []Standing{{Partition: first}}, rescueDelay+1
	adding := func(s *scene) {
		s.onlyCopy()
		s.partition(first).Replicas = metadata.Nodes{1, 2}
		s.partition(first).Move = &metadata.Move{From: metadata.Nodes{1}}
	}
	for name, c := range map[string]struct {
		change  func(*scene)
		led     []Standing
		elapsed time.Duration

		wait                              string
		declare, overIfRefused, askRescue bool
	}{
		"nothing is led":        {},
		"heirs are there":       {led: one, wait: "nodes 2, 3 to catch up"},
		"an heir is behind":     {change: func(s *scene) { s.partition(first).ISR = metadata.Nodes{1} }, led: one, wait: "nodes 2, 3 to"},
		"an heir is down":       {change: func(s *scene) { s.State.Node(2).Up = false }, led: one, wait: "node 3 to"},
		"an heir is full":       {led: []Standing{{Partition: first, Full: metadata.Nodes{3}}}, wait: "node 2 to"},
		"every heir is full":    {led: []Standing{{Partition: first, Full: metadata.Nodes{2, 3}}}, wait: others},
		"all stop":              {change: (*scene).othersStop, led: one, elapsed: late},
		"heirs before a rescue": {change: (*scene).onlyCopy, led: append(one, Standing{Partition: second}), elapsed: late, wait: "nodes 2, 3"},

		"an only copy, at first": {change: (*scene).onlyCopy, led: one, elapsed: rescueDelay, wait: others},
		"an only copy, later":    {change: (*scene).onlyCopy, led: one, elapsed: late, wait: awaitedRescue, declare: true},
		"an only copy on a fenced node": {
			change: func(s *scene) { s.onlyCopy(); s.State.Node(1).Up = false },
			led:    one, elapsed: late, wait: awaitedRescue, declare: true, overIfRefused: true,
		},
		"another node's rescue": {
			change: func(s *scene) { s.onlyCopy(); s.hasJob(metadata.KindRescue, 2, metadata.Started) },
			led:    one, elapsed: late, wait: awaitedRescue, declare: true,
		},
		"a rescue that has ended": {
			change: func(s *scene) { s.onlyCopy(); s.hasJob(metadata.KindRescue, 1, metadata.Done) },
			led:    one, elapsed: late, wait: awaitedRescue, declare: true,
		},
		"a copy is being added": {
			change: func(s *scene) { adding(s); s.hasJob(metadata.KindRescue, 1, metadata.Started) },
			led:    one, elapsed: late, askRescue: true,
		},
		"the added copy is current": {
			change: func(s *scene) { adding(s); s.partition(first).ISR = metadata.Nodes{1, 2} },
			led:    one, elapsed: late, wait: "node 2 to",
		},

		"the controller":                 {change: (*scene).controls, elapsed: QuorumWait, wait: voter},
		"the controller, for too long":   {change: (*scene).controls, elapsed: QuorumWait + 1},
		"the controller, and only voter": {change: func(s *scene) { s.controls(); s.State.Voters = []ids.Member{1} }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.change)
			s.Now = announced.Add(c.elapsed)
			step := s.Handover(announced, c.led)
			expectWait(t, step.Wait, c.wait)
			if (step.Declare != nil) != c.declare || step.OverIfRefused != c.overIfRefused || step.AskRescue != c.askRescue {
				t.Fatalf("the step is %+v", step)
			}
			rescue := &metadata.Declare{Jobs: []metadata.JobSpec{{Kind: metadata.KindRescue, Node: 1}}, At: s.Now}
			if c.declare && !reflect.DeepEqual(step.Declare.Declare, rescue) {
				t.Errorf("it declares %+v", step.Declare.Declare)
			}
		})
	}
}

func TestHandoverProgressesWhileAnHeirCatchesUp(t *testing.T) {
	wait := newScene(t, nil).Handover(announced, []Standing{{Partition: first, Synced: 5}, {Partition: second, Synced: 6}}).Wait
	if wait.progress != (progress{left: 2, synced: 11}) || wait.untimed || !slices.Equal(wait.partitions, []ids.Partition{first, second}) {
		t.Errorf("the wait is %+v", wait)
	}
}

func TestDrain(t *testing.T) {
	queued := api.Job{Kind: api.JobKind(metadata.KindDrain), State: api.JobQueued}
	for name, c := range map[string]struct {
		change  func(*scene)
		job     api.Job
		wait    string
		untimed bool
	}{
		"running":             {job: api.Job{State: api.JobRunning}, wait: awaitedDrain, untimed: true},
		"unknown":             {wait: awaitedDrain},
		"queued alone":        {change: func(s *scene) { s.hasJob(metadata.KindDrain, 1, metadata.Waiting) }, job: queued, wait: awaitedDrain},
		"queued behind a job": {change: func(s *scene) { s.hasJob(metadata.KindDrain, 2, metadata.Started) }, job: queued, wait: awaitedDrain, untimed: true},
		"blocked for a while": {job: blocked(api.NoSpace, api.ReplicaDown), wait: awaitedDrain + ": " + string(api.NoSpace)},
		"blocked for good":    {job: blocked(api.NoReceiver, api.NoSpace, api.Rack, api.NoQuorum, api.DataLost)},
		"refused":             {job: api.Job{State: api.JobRefused}},
		"done":                {job: api.Job{State: api.JobDone}},
		"cancelled":           {job: api.Job{State: api.JobCancelled}},
		"paused":              {job: api.Job{State: api.JobPaused}},
		"scheduled":           {job: api.Job{State: api.JobScheduled}},
		"all stop":            {change: (*scene).othersStop, job: api.Job{State: api.JobRunning}},
	} {
		t.Run(name, func(t *testing.T) {
			wait := newScene(t, c.change).Drain(c.job)
			expectWait(t, wait, c.wait)
			if wait != nil && wait.untimed != c.untimed {
				t.Errorf("the wait is %+v", wait)
			}
		})
	}
}

func TestRescue(t *testing.T) {
	for name, c := range map[string]struct {
		job      api.Job
		wait     string
		obstacle api.ProblemCode
	}{
		"running":                  {job: api.Job{State: api.JobRunning}, wait: awaitedRescue},
		"unknown":                  {wait: awaitedRescue},
		"only a release is held":   {job: blocked(api.ReplicaDown), wait: awaitedRescue},
		"blocked for a while":      {job: blocked(api.Exhausted), wait: awaitedRescue + ": " + string(api.Exhausted)},
		"no receiver":              {job: blocked(api.NoReceiver), obstacle: api.NoReceiver},
		"no space, and one's down": {job: blocked(api.ReplicaDown, api.NoSpace), obstacle: api.NoSpace},
	} {
		t.Run(name, func(t *testing.T) {
			wait, obstacle := newScene(t, nil).Rescue(c.job)
			expectWait(t, wait, c.wait)
			if (obstacle == nil) != (c.obstacle == "") || obstacle != nil && obstacle.Code != c.obstacle {
				t.Errorf("the obstacle is %+v, want %q", obstacle, c.obstacle)
			}
		})
	}
}

func TestOnlyANodeWithCompanyHasItselfFenced(t *testing.T) {
	last := metadata.Figures{Bytes: 5}
	s := newScene(t, nil)
	want := &metadata.Fence{Nodes: []metadata.Fenced{{Process: s.Self, Last: last}}, At: s.Now}
	if got := s.Farewell(last); got == nil || !reflect.DeepEqual(got.Fence, want) {
		t.Errorf("with company: %+v", got)
	}
	if got := newScene(t, (*scene).othersStop).Farewell(last); got != nil {
		t.Errorf("without company: %+v", got)
	}
}

func TestLeftBehind(t *testing.T) {
	for name, c := range map[string]struct {
		first metadata.Partition
		want  []string
	}{
		"led here":           {metadata.Partition{Leader: 1}, []string{"a/0", "a/1"}},
		"handed over":        {metadata.Partition{Leader: 2, ISR: metadata.Nodes{1, 2}}, []string{"a/1"}},
		"complete only here": {metadata.Partition{Leader: ids.NoNode, ELR: metadata.Nodes{1}}, []string{"a/1", "a/0"}},
		"offline elsewhere":  {metadata.Partition{Leader: ids.NoNode, ELR: metadata.Nodes{2}}, []string{"a/1"}},
	} {
		s := newScene(t, func(s *scene) { *s.partition(first) = c.first })
		if got := s.LeftBehind(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPatience(t *testing.T) {
	const limit = 14 * time.Second
	type look struct {
		at   time.Duration
		wait Wait
		want string
	}
	moved := Wait{progress: progress{synced: 1}}
	for name, looks := range map[string][]look{
		"a notice each second": {
			{quietWait, Wait{}, "wait"}, {quietWait + 1, Wait{}, "tell"}, {2 * quietWait, Wait{}, "wait"}, {3 * quietWait, Wait{}, "tell"},
		},
		"no progress":         {{limit, Wait{}, "tell"}, {limit + 1, Wait{}, "give up"}},
		"progress, then none": {{limit + 1, moved, "tell"}, {2 * limit, moved, "tell"}, {2*limit + 2, moved, "give up"}},
		"a job that copies":   {{time.Hour, Wait{untimed: true}, "tell"}, {time.Hour + limit + 1, Wait{}, "give up"}},
	} {
		s, patience := newScene(t, nil), NewPatience(announced)
		for _, l := range looks {
			s.Now = announced.Add(l.at)
			got := "wait"
			switch verdict := patience.Judge(s.View, &l.wait); {
			case verdict.GiveUp:
				got = "give up"
			case verdict.Notice != nil:
				got = "tell"
				patience.Told(s.Now)
			}
			if got != l.want {
				t.Errorf("%s, after %v: got %q, want %q", name, l.at, got, l.want)
			}
		}
	}
}

func TestANoticeListsOnlySomePartitions(t *testing.T) {
	wait := Wait{what: "its heirs", remedy: "wait", partitions: make([]ids.Partition, Named+1)}
	notice := wait.notice(1, 14*time.Second)
	what := "node 1 was told to stop, and waits for its heirs; 21 are left, of which some are listed"
	remedy := "wait; it gives up after 14s without progress, or at a second signal"
	if notice.Code != api.Stopping || notice.What != what || notice.Remedy != remedy || len(notice.Partitions) != Named {
		t.Errorf("the notice is %+v", notice)
	}
}
