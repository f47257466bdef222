package stop

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/protocol"
)

type answers = map[ids.Node]protocol.Progress

// behindScene has node 2 lead both partitions, which need two current copies. Node 3 is catching up on the first.
func behindScene(t *testing.T, change func(*scene)) *scene {
	t.Helper()
	return newScene(t, func(s *scene) {
		s.partition(first).Leader = 2
		s.partition(second).Leader = 2
		s.partition(first).ISR = metadata.Nodes{1, 2}
		if change != nil {
			change(s)
		}
	})
}

// fourthCopy puts the first partition on node 4 too, where it is current.
func (s *scene) fourthCopy() {
	s.State.Nodes = append(s.State.Nodes, &metadata.Node{ID: 4, Member: 4, Up: true})
	s.partition(first).Replicas = metadata.Nodes{1, 3, 2, 4}
	s.partition(first).ISR = metadata.Nodes{1, 2, 4}
}

func TestRelieved(t *testing.T) {
	const third = "node 3 to catch up, or a/0 would fall below min.insync.replicas"
	bothBehind := func(s *scene) { s.partition(second).ISR = metadata.Nodes{1, 2} }
	for name, c := range map[string]struct {
		change func(*scene)
		heard  answers
		wait   string
	}{
		"a replica is catching up":   {heard: answers{3: {Synced: 5}}, wait: third},
		"it has yet to say anything": {wait: third},
		"it is current":              {change: func(s *scene) { s.partition(first).ISR = metadata.Nodes{1, 3, 2} }},
		"it is down":                 {change: func(s *scene) { s.State.Node(3).Up = false }},
		"it is down, and starting": {wait: third, change: func(s *scene) {
			s.State.Node(3).Up = false
			s.Returning = s.MayReturn()
		}},
		"it is starting, and all others stop": {change: func(s *scene) {
			s.State.Node(3).Up = false
			s.State.Node(2).Stopping = true
			s.Returning = s.MayReturn()
		}},
		"it stops too":                {change: func(s *scene) { s.State.Node(3).Stopping = true }},
		"it is full":                  {heard: answers{3: {Full: true}}},
		"it has forked":               {heard: answers{3: {Forked: []ids.Partition{first}}}},
		"one of its copies is forked": {change: bothBehind, heard: answers{3: {Forked: []ids.Partition{second}}}, wait: third},
		"it is behind on two":         {change: bothBehind, wait: "node 3 to catch up, or a/0, a/1 would"},
		"all stop":                    {change: (*scene).othersStop},
		"the leader stops too":        {change: func(s *scene) { s.State.Node(2).Stopping = true }, wait: third},
		"this node is behind too":     {change: func(s *scene) { s.partition(first).ISR = metadata.Nodes{2} }},
		"this node leads":             {change: func(s *scene) { s.partition(first).Leader = 1 }},
		"one copy is enough":          {change: func(s *scene) { s.State.TopicByID(topic).Config.MinISR = 1 }},
		"enough others are current":   {change: (*scene).fourthCopy},
		"one of those others stops too": {wait: third, change: func(s *scene) {
			s.fourthCopy()
			s.State.Node(4).Stopping = true
		}},
		"it is a member that has restarted": {wait: third, change: func(s *scene) {
			s.partition(first).ISR = metadata.Nodes{1, 3, 2}
			s.partition(first).Restarted = metadata.Nodes{3}
		}},
		"it replaces a node that is down": {wait: "node 4 to", change: func(s *scene) {
			s.fourthCopy()
			s.State.Node(3).Up = false
			s.partition(first).ISR = metadata.Nodes{1, 2}
			s.partition(first).Move = &metadata.Move{From: metadata.Nodes{1, 3, 2}, To: metadata.Nodes{1, 4, 2}}
		}},
	} {
		t.Run(name, func(t *testing.T) { expectWait(t, behindScene(t, c.change).Relieved(c.heard), c.wait) })
	}
}

func TestAReliefIsAskedOnlyAboutThePartitionsThatNeedIt(t *testing.T) {
	got := behindScene(t, nil).Reliefs()
	if want := []Relief{{Node: 3, Partitions: []ids.Partition{first}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the reliefs are %v, want %v", got, want)
	}
}

func TestAReliefIsAwaitedForAsLongAsItCopies(t *testing.T) {
	s := behindScene(t, nil)
	patience := NewPatience(s.Now)
	judge := func(synced int64) Verdict {
		s.Now = s.Now.Add(8 * time.Second)
		return patience.Judge(s.View, s.Relieved(answers{3: {Synced: synced}}))
	}
	for synced := range int64(10) {
		notice := judge(synced).Notice
		if notice == nil {
			t.Fatalf("it gives up on a replica that has come to offset %d", synced)
		}
		named := strings.Contains(notice.What, "node 1 was told to stop, and waits for node 3")
		if !named || !reflect.DeepEqual(notice.Partitions, []ids.Partition{first}) {
			t.Fatalf("the notice is %+v", notice)
		}
	}
	if judge(9).GiveUp {
		t.Error("it gives up before the limit")
	}
	if !judge(9).GiveUp {
		t.Error("it goes on waiting for a replica that stands still")
	}
}

func TestALongListOfPartitionsIsCutShort(t *testing.T) {
	got := newScene(t, nil).name([]ids.Partition{first, second, first, second, first})
	if want := "a/0, a/1, a/0 and 2 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
