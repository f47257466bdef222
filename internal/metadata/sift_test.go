package metadata

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// The first release refuses these in a command, and cannot read a snapshot that has them.
func TestSiftedSettingsNeverReachChosen(t *testing.T) {
	s := newScript(t, "")
	foreign := AbsentSettings()
	maps.Copy(foreign, map[string]string{"compression.type": "lz4", "compression.zstd.level": "1"})
	for name, value := range foreign {
		s.refused(InvalidConfig, Command{CreateTopic: &CreateTopic{Name: "t", Settings: map[string]string{name: value}}})
	}
	create := &CreateTopic{Name: "t", ID: ids.Topic{1}, Settings: maps.Clone(foreign)}
	set := &ConfigureTopic{ID: create.ID, Set: maps.Clone(foreign)}
	reset := &ConfigureTopic{ID: create.ID, Reset: slices.Collect(maps.Keys(foreign))}
	for _, sift := range []func(release.Level) error{create.Sift, set.Sift, reset.Sift} {
		if err := sift(s.Level); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		command Command
		hints   int
	}{{Command{CreateTopic: create}, 2}, {Command{ConfigureTopic: reset}, 0}, {Command{ConfigureTopic: set}, 2}} {
		s.do(step.command)
		if topic := s.Topic("t"); len(topic.Chosen) > 0 || len(topic.Hints) != step.hints {
			t.Errorf("chosen are %v, and the hints %v", topic.Chosen, topic.Hints)
		}
	}
}

func TestRefusedNamesAreBounded(t *testing.T) {
	s := newScript(t, "")
	names := []string{"0"}
	for i := range maxRefused + 1 {
		names = append(names, strconv.Itoa(i))
	}
	s.do(Command{RefuseTopics: &RefuseTopics{Names: names}})
	if !slices.Equal(s.Refused, names[2:]) {
		t.Errorf("%d names are kept, from %q on", len(s.Refused), s.Refused[0])
	}
}

func TestRateWithoutAUnitIsRefusedByTheProposerOnly(t *testing.T) {
	s := newScript(t, "")
	bare := Configure{Set: map[string]string{"move-rate": "50"}}
	if bare.CheckRates() == nil || (Configure{Set: map[string]string{"move-rate": "", "remote-upload-rate": "50B"}}).CheckRates() != nil {
		t.Error("the proposer must refuse a bare 50, and nothing else")
	}
	s.do(Command{Configure: &bare})
	if stored, err := Decode(s.Encode()); err != nil || stored.Settings.MoveRate != 50 {
		t.Errorf("what the first release has stored is not read as before: %v", err)
	}
}
