package drains_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
)

// The page's commands run in its order. Each must exit with 0, or with the code that its comment names.
func TestTheCommandsOfTheRunbook(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 6})
	topic := r.orders()
	page, err := os.ReadFile("../../docs/draining.md")
	r.must(err)
	commands := regexp.MustCompile(`(?m)^ebb ([^#&\n]+)(?:.*exit (\d))?`).FindAllStringSubmatch(string(page), -1)
	if len(commands) < 10 {
		t.Fatalf("only %d commands were found", len(commands))
	}
	for _, command := range commands {
		code, _ := strconv.Atoi(command[2]) // 0 where there is none
		r.run(code, strings.TrimSpace(command[1]))
	}
	r.intact(topic, history)
}
