package metadata

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

func pairs(text string) map[string]string {
	set := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		set[key] = value
	}
	return set
}

func configuring(text string) Command { return Command{Configure: &Configure{Set: pairs(text)}} }

func (s *script) create(name, settings string) *Topic {
	s.t.Helper()
	s.do(Command{CreateTopic: &CreateTopic{Name: name, ID: ids.NewTopic(), Settings: pairs(settings)}})
	return s.Topic(name)
}

func (s *script) refusedWith(c Command, phrase string) {
	s.t.Helper()
	if _, err := s.try(c); err == nil || !strings.Contains(err.Error(), phrase) {
		s.t.Errorf("got %v, want a refusal with %q", err, phrase)
	}
}

func TestATopicInheritsWhatItDoesNotSet(t *testing.T) {
	s := newScript(t, "")
	plain := s.create("plain", "")
	s.create("own", "retention.ms=5")
	before := s.State
	s.do(configuring("default-retention.ms=36h"))
	if got := slices.Collect(s.Changes(before)); !slices.Equal(got, []ids.Partition{{Topic: plain.ID}}) {
		t.Errorf("the replicas hear of %v", got)
	}
	s.create("later", "")
	s.do(Command{ConfigureTopic: &ConfigureTopic{ID: s.create("reset", "retention.ms=5").ID, Reset: []string{"retention.ms"}}})
	for name, want := range map[string]time.Duration{"plain": 36 * time.Hour, "later": 36 * time.Hour, "reset": 36 * time.Hour, "own": 5 * time.Millisecond} {
		if got := s.Topic(name).Config.Retention; got != want {
			t.Errorf("%s keeps records for %v", name, got)
		}
	}
	s.do(configuring("default-retention.ms="))
	if got := s.Topic("later").Config.Retention; got != 7*24*time.Hour {
		t.Errorf("after a reset: %v", got)
	}
}

func TestEveryTopicSettingHasADefault(t *testing.T) {
	s := newScript(t, "")
	topic := s.create("t", "")
	for _, setting := range TopicSettings(release.Highest) {
		if setting.Type == TypeList && setting.Hint {
			continue
		}
		value := topic.BuiltIn(setting)
		s.do(configuring(setting.DefaultKey() + "=" + value))
		if got := s.Inherited(topic)[setting.Name]; got != value {
			t.Errorf("%s is inherited as %q", setting.Name, got)
		}
		s.refusedWith(configuring(setting.DefaultKey()+"=nonsense"), setting.DefaultKey())
	}
}

func TestInternalTopicsTakeNoDefault(t *testing.T) {
	untouched, s := newScript(t, "", "", ""), newScript(t, "", "", "")
	s.create(OffsetsTopic, "")
	s.do(configuring("remote-store=file:///store default-remote.storage.enable=true default-cleanup.policy=delete default-retention.ms=1 " +
		"default-max.message.bytes=1 default-min.insync.replicas=1 default-delete.retention.ms=0 default-partitions=2 default-replicas=1"))
	s.create(TransactionsTopic, "")
	for _, name := range []string{OffsetsTopic, TransactionsTopic} {
		got, want := s.Topic(name), untouched.create(name, "")
		if *got.Config != *want.Config || len(got.Partitions) != InternalPartitions || got.Partitions[0].Factor() != 3 {
			t.Errorf("%s has %d partitions of %d replicas, and %+v", name, len(got.Partitions), got.Partitions[0].Factor(), got.Config)
		}
	}
	if got := s.create("t", ""); len(got.Partitions) != 2 || got.Partitions[0].Factor() != 1 || !got.Config.Remote {
		t.Errorf("a user's topic is %+v", got)
	}
	if s.create("compacted", "cleanup.policy=compact").Config.Remote {
		t.Error("a compacted topic uploads")
	}
}

func TestDefaultsThatAreRefused(t *testing.T) {
	s := newScript(t, "", "")
	s.create("lagging", "min.compaction.lag.ms=5000")
	s.refusedWith(configuring("default-remote.storage.enable=true"), "needs a shared store")
	s.do(configuring("remote-store=file:///store"))
	s.create("uploading", "remote.storage.enable=true")
	for set, phrase := range map[string]string{
		"default-max.compaction.lag.ms=1s":                                  `topic "lagging"`,
		"default-cleanup.policy=compact":                                    `topic "uploading"`,
		"default-min.compaction.lag.ms=2d default-max.compaction.lag.ms=1d": "must not exceed",
		"default-cleanup.policy=compact default-remote.storage.enable=true": "exclude each other",
		"default-partitions=0":                                              "default-partitions",
		"default-replicas=3":                                                "2 nodes staying",
		"group-session-timeout=3s":                                          "from 6s to 30m",
		"offsets-retention=0":                                               "at least 1s",
		"log.roll.ms=5":                                                     "did you mean default-segment.ms?",
		"num.partitions=5":                                                  "did you mean default-partitions?",
		"retention.ms=5":                                                    "did you mean default-retention.ms?",
	} {
		s.refusedWith(configuring(set), phrase)
	}
	s.do(configuring("default-replicas=2"))
	s.do(declaring(KindDrain, 2))
	s.do(configuring("move-rate=1MiB/s"))
	s.refusedWith(Command{CreateTopic: &CreateTopic{Name: "t"}}, "default-replicas")
}

func TestALowerDefaultMinimumEndsEligibility(t *testing.T) {
	s := onNodes(t, 1, 2, 3)
	s.fence(3)
	s.fence(2)
	s.want("leader 1 epoch 0 of [1 2 3] isr [1] elr [2]")
	s.do(configuring("default-min.insync.replicas=1"))
	s.want("leader 1 epoch 0 of [1 2 3] isr [1]")
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"retention.ms=7d": "604800000", "retention.ms=1H30m": "5400000", "retention.ms=Forever": "-1", "retention.ms=-1": "-1",
		"retention.bytes=1.5GiB": "1610612736", "retention.bytes=unlimited": "-1", "max.message.bytes=2MB": "2000000",
		"retention.ms=1500us": "", "retention.ms=1GiB": "", "retention.ms=-1d": "", "retention.bytes=1.5": "", "retention.bytes=1,5GiB": "",
		"retention.bytes=7d": "", "segment.ms=forever": "", "max.message.bytes=1GiB": "",
	} {
		s := newScript(t, "")
		name, _, _ := strings.Cut(typed, "=")
		create := &CreateTopic{Name: "t", Settings: pairs(typed)}
		if err := create.Sift(s.Level); err != nil {
			t.Fatal(err)
		}
		if want == "" {
			s.refused(InvalidConfig, Command{CreateTopic: create})
			s.refused(InvalidConfig, configuring("default-"+typed))
			continue
		}
		s.do(Command{CreateTopic: create})
		s.do(configuring("default-" + typed))
		if own, byDefault := s.Topic("t").Chosen[name], s.Settings.TopicDefaults[name]; own != want || byDefault != want {
			t.Errorf("%s is %s for a topic, and %s as a default", typed, own, byDefault)
		}
	}
}

func TestWhichChangesExpireRecordsSooner(t *testing.T) {
	for _, c := range []struct {
		was, is string
		want    bool
	}{
		{"", "retention.ms=5", true}, {"retention.ms=-1", "", true}, {"", "retention.bytes=0", true}, {"cleanup.policy=compact", "", true},
		{"", "", false}, {"retention.ms=5", "", false}, {"", "retention.ms=-1", false}, {"", "cleanup.policy=compact retention.ms=5", false},
	} {
		s := newScript(t, "")
		if got := s.create("is", c.is).Config.ExpiresSooner(s.create("was", c.was).Config); got != c.want {
			t.Errorf("from %q to %q: %v", c.was, c.is, got)
		}
	}
}

// The log of a cluster of level 1 may hold such a command, which every node must go on refusing when it replays it.
func TestLevel1HasNoDefaults(t *testing.T) {
	s := atLevel1(t)
	for _, set := range []string{"default-partitions=4", "default-retention.ms=", "offsets-retention=1d"} {
		if err := s.Check(configuring(set)); err == nil || !strings.Contains(err.Error(), "ebb upgrade finish") {
			t.Errorf("%s meets %v", set, err)
		}
		s.refusedWith(configuring(set), "there is no setting")
	}
	if s.Settings.OffsetsRetention != 7*24*time.Hour {
		t.Errorf("offsets are kept for %v", s.Settings.OffsetsRetention)
	}
}
