package metadata

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// commandWith returns a command that sets just one of the stored fields, which is named as storedFields names it.
func commandWith(t *testing.T, field string) Command {
	path, kind, _ := strings.Cut(field, " ")
	value := "1"
	switch kind {
	case "string":
		value = `"1"`
	case "bool":
		value = "true"
	case "text":
		value = "null"
	}
	steps := strings.Split(strings.ReplaceAll(path, "[", ".["), ".")[1:]
	for _, step := range slices.Backward(steps) {
		switch step {
		case "[slice]":
			value = "[" + value + "]"
		case "[map]":
			value = `{"1":` + value + "}"
		default:
			value = `{"` + step + `":` + value + "}"
		}
	}
	var command Command
	if err := json.Unmarshal([]byte(value), &command); err != nil {
		t.Fatalf("%s: %v", value, err)
	}
	return command
}

// A node of level 1 would skip what it does not know, and go on with another state than the others.
func TestACommandThatLevel1DoesNotKnowNeedsLevel2(t *testing.T) {
	text, err := os.ReadFile("testdata/level1-commands.txt")
	if err != nil {
		t.Fatal(err)
	}
	known := strings.Fields(string(text))
	exempt := []string{
		"command.register.release.", // It tells the others that the node could go higher, and changes no outcome.
		"command.raise.",            // It stops a node of level 1.
	}
	s := atLevel1(t)
	gated := 0
	for _, field := range storedFields("command", reflect.TypeFor[Command]()) {
		path, _, _ := strings.Cut(field, " ")
		if slices.ContainsFunc(exempt, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			continue
		}
		refusal := s.Allow(commandWith(t, field).Needs())
		switch {
		case slices.Contains(known, path) != (refusal == nil):
			t.Errorf("at level 1, a command with %s meets %v; see Command.Needs", path, refusal)
		case refusal != nil && !strings.Contains(refusal.Error(), "`ebb upgrade finish`"):
			t.Errorf("the refusal of %s does not name the remedy: %v", path, refusal)
		case refusal != nil:
			gated++
		}
	}
	if gated == 0 {
		t.Error("no command needs level 2")
	}
}

func TestLevel1TakesTheCompressionSettingThatItAlwaysHas(t *testing.T) {
	s := atLevel1(t)
	create := func(value string) Command {
		c := &CreateTopic{Name: "t", ID: ids.Topic{1}, Settings: map[string]string{"compression.type": value}}
		if err := c.Sift(s.Level); err != nil {
			t.Fatal(err)
		}
		return Command{CreateTopic: c}
	}
	if err := s.Check(create("zstd")); err == nil || !strings.Contains(err.Error(), "ebb upgrade finish") {
		t.Errorf("zstd meets %v", err)
	}
	if err := s.Check(create("producer")); err != nil {
		t.Fatal(err)
	}
	s.do(create("producer"))

	reset := &ConfigureTopic{ID: ids.Topic{1}, Reset: []string{"compression.type", "compression.zstd.level"}}
	if err := reset.Sift(s.Level); err != nil {
		t.Fatal(err)
	}
	if err := s.Check(Command{ConfigureTopic: reset}); err != nil {
		t.Fatal(err)
	}
	s.do(Command{ConfigureTopic: reset})
	if chosen := s.Topic("t").Chosen; len(chosen) > 0 {
		t.Errorf("the reset has left %v", chosen)
	}
}

// A controller of level 1 may elect any eligible replica, whatever else the partition notes.
func TestARecoveryAtLevel1MakesNoFurtherReplicaEligible(t *testing.T) {
	for level, eligible := range map[release.Level]int{1: 2, 2: 3} {
		s := atLevel1(t)
		s.Level = level
		s.do(Command{CreateTopic: &CreateTopic{Name: "t", ID: ids.Topic{1}, Assignment: []Nodes{{1, 2, 3}}}})
		s.do(Command{Fence: &Fence{Nodes: []Fenced{{Process: s.Node(3).Process()}}}})
		p := s.Recovered(1, false).Topic("t").Partitions[0]
		if len(p.Complete()) != eligible || !p.Unproven {
			t.Errorf("at level %d: %+v", level, p)
		}
	}
}
