package metadata

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

func TestPlacementIsEvenAndSpansRacks(t *testing.T) {
	for _, racks := range []string{"aaaaa", "abc", "aabbcc", "abab", "abcabcabc"} {
		s := newScript(t, strings.Split(racks, "")...)
		s.do(Command{CreateTopic: &CreateTopic{Name: "t", Partitions: int32(6 * len(racks))}})
		copies, leaders := map[ids.Node]int{}, map[ids.Node]int{}
		for _, p := range s.Partitions() {
			spanned := map[string]bool{}
			for _, n := range p.Replicas {
				copies[n]++
				spanned[s.Node(n).Rack] = true
			}
			if leaders[p.Leader]++; len(p.ISR) != 3 || len(spanned) != int(slices.Max([]byte(racks))-'a'+1) {
				t.Errorf("racks %s: replicas %v are in %d racks", racks, p.Replicas, len(spanned))
			}
		}
		for _, n := range s.Nodes {
			if leaders[n.ID] != 6 || copies[n.ID] < 17 || copies[n.ID] > 19 {
				t.Errorf("racks %s: node %d leads %d and holds %d, want 6 and about 18", racks, n.ID, leaders[n.ID], copies[n.ID])
			}
		}
	}
}

func TestPlacementUsesNodesThatAreDownLast(t *testing.T) {
	s := newScript(t, "a", "b", "c", "c")
	s.fence(2)
	s.do(Command{CreateTopic: &CreateTopic{Name: "u", ID: ids.Topic{2}, Partitions: 4}})
	if s.Holds(2) {
		t.Error("the node that is down got a replica")
	}
	s.do(Command{CreateTopic: &CreateTopic{Name: "t", Factor: 4}})
	if p := s.p(); !p.Replicas.Has(2) || p.Complete().Has(2) {
		t.Errorf("replicas %v, complete %v", p.Replicas, p.Complete())
	}
}

func TestTopicsThatAreRefused(t *testing.T) {
	s := onNodes(t, 1)
	for kind, topics := range map[ErrorKind][]CreateTopic{
		Exists:            {{Name: "t"}, {Name: "u", ID: ids.Topic{1}}},
		InvalidName:       {{Name: ""}, {Name: ".."}, {Name: "a b"}, {Name: strings.Repeat("a", maxNameLength+1)}},
		InvalidPartitions: {{Name: "u", Partitions: -1}, {Name: "u", Partitions: MaxPartitions}},
		InvalidFactor:     {{Name: "u", Factor: -1}, {Name: "u", Factor: 6}},
		InvalidAssignment: {{Name: "u", Assignment: []Nodes{{1, 1}}}, {Name: "u", Assignment: []Nodes{{9}}}, {Name: "u", Assignment: []Nodes{{1}, {1, 2}}}},
		InvalidConfig: {
			{Name: "u", Settings: map[string]string{"retention": "1"}}, {Name: "u", Settings: map[string]string{"retention.ms": "1d"}},
			{Name: "u", Settings: map[string]string{"unclean.leader.election.enable": "true"}},
		},
	} {
		for _, c := range topics {
			s.refused(kind, Command{CreateTopic: &c})
		}
	}
	s.refused(InvalidPartitions, Command{GrowTopic: &GrowTopic{ID: ids.Topic{1}, Total: 1}})
	s.do(Command{CreateTopic: &CreateTopic{Name: OffsetsTopic}})
	s.refused(Invalid, Command{DeleteTopic: &DeleteTopic{}})
}

func TestEveryDefaultParses(t *testing.T) {
	for _, setting := range TopicSettings(release.Highest) {
		if err := setting.parse(setting.Default); err != nil && setting.Default != "" {
			t.Errorf("%s: %v", setting.Name, err)
		}
	}
	s, err := parseSettings(nil)
	if err != nil || s.SessionTimeout != 18*time.Second || s.ReplicaLagTime != 30*time.Second || s.RepairAfter != 15*time.Minute || s.MoveRate != 100<<20 {
		t.Errorf("the defaults are %+v, error %v", s, err)
	}
}

func TestTopicSettingsAreSetAndReset(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	id := s.p().ID.Topic
	s.do(Command{ConfigureTopic: &ConfigureTopic{ID: id, Set: map[string]string{"retention.ms": " 1000 ", "cleanup.policy": "compact, delete"}}})
	if c := s.Topic("t").Config; c.Retention != time.Second || !c.Compact || !c.Delete {
		t.Errorf("got %+v", c)
	}
	s.do(Command{ConfigureTopic: &ConfigureTopic{ID: id, Reset: []string{"retention.ms"}}})
	if c := s.Topic("t").Config; c.Retention != 7*24*time.Hour || !c.Compact {
		t.Errorf("after a reset: %+v", c)
	}
	if s.do(Command{ConfigureTopic: &ConfigureTopic{ID: id, Replace: true}}); s.Topic("t").Config.Compact {
		t.Error("a setting has outlived its replacement")
	}
}

func TestClusterSettingsChangeAllOrNone(t *testing.T) {
	s := newScript(t, "")
	for _, set := range []map[string]string{
		{"session-timeout": "30s"}, {"session-timeout": "10ms"}, {"move-rate": "1MiB/s", "sesion-timeout": "5s"}, {"auto-create-topics": "maybe"},
	} {
		s.refused(InvalidConfig, Command{Configure: &Configure{Set: set}})
	}
	s.do(Command{Configure: &Configure{Set: map[string]string{"session-timeout": "1m", "replica-lag-time": "2m", "repair-after": "Never"}}})
	s.do(Command{Configure: &Configure{Set: map[string]string{"session-timeout": ""}}})
	if got := s.Settings; got.SessionTimeout != 18*time.Second || got.ReplicaLagTime != 2*time.Minute || got.RepairAfter != Forever {
		t.Errorf("got %+v", got)
	}
}

func TestChangesNamesWhatChangedAndNoMore(t *testing.T) {
	s := onNodes(t, 1)
	other := ids.Topic{0, 1}
	for _, step := range []struct {
		command Command
		want    string
	}{
		{Command{CreateTopic: &CreateTopic{Name: "u", ID: other, Assignment: []Nodes{{2}, {3}}}}, "u/0 u/1"},
		{Command{Fence: &Fence{Nodes: []Fenced{{Process: s.Node(3).Process()}}}}, "u/1"},
		{Command{GrowTopic: &GrowTopic{ID: other, Total: 3}}, "u/2"},
		{Command{ConfigureTopic: &ConfigureTopic{ID: ids.Topic{1}, Set: map[string]string{"retention.ms": "1"}}}, "t/0"},
		{Command{ReserveProducerIDs: &ReserveProducerIDs{Count: 1}}, ""},
		{Command{DeleteTopic: &DeleteTopic{ID: other}}, "u/0 u/1 u/2"},
	} {
		old, got := s.State, map[string]bool{}
		s.do(step.command)
		for id := range s.Changes(old) {
			if s.TopicByID(id.Topic) != nil {
				got[s.Name(id)] = true
			} else {
				got[old.Name(id)] = true
			}
		}
		if names := strings.Join(slices.Sorted(maps.Keys(got)), " "); names != step.want {
			t.Errorf("changed are %q, want %q", names, step.want)
		}
	}
	if all := slices.Collect(s.Changes(nil)); len(all) != 1 || !slices.Contains(s.Deleted, other) {
		t.Errorf("left are %v, and deleted %v", all, s.Deleted)
	}
}
