package ebb_test

import (
	"os"
	"regexp"
	"testing"
)

// A Go program that panics exits with status 2, as ebb does for a wrong setting.
func TestSystemdRestartsANodeThatPanicked(t *testing.T) {
	unit, err := os.ReadFile("deploy/ebb.service")
	if err != nil {
		t.Fatal(err)
	}
	restarts := regexp.MustCompile(`(?m)^Restart=(on-failure|always)$`).Match(unit)
	exempts := regexp.MustCompile(`(?m)^(RestartPrevent|Success)ExitStatus=.*\b(1|2)\b`).Match(unit)
	if !restarts || exempts {
		t.Error("the unit leaves a node down that has exited with status 1 or 2")
	}
}
