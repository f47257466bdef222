package ebb_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ebb/ebb/"

// layers lists the top-level packages from the bottom up. A package may import
// its own layer and those below.
var layers = []string{"storage", "replication", "drain", "broker", "bench", "cmd", "e2e"}

// plain are the packages that hold no server code, and that any layer may import.
var plain = []string{
	"client/api", "internal/ids", "internal/units", "internal/spell", "internal/record", "internal/logstate", "internal/compaction",
	"internal/lag", "internal/await", "internal/buffer", "internal/varint", "internal/release", "internal/table",
}

func allowed(from, to string) bool {
	top := func(path string) string { return strings.Split(path, "/")[0] }
	switch {
	case slices.Contains(plain, to) || top(from) == top(to):
		return true
	case top(from) == "storage" && to == "internal/dbguard": // which the metadata log needs too
		return true
	case top(from) == "client" || top(from) == "internal" || top(from) == "storage":
		return false
	case top(to) == "client":
		return top(from) == "bench" || top(from) == "cmd"
	}
	return slices.Index(layers, top(to)) < slices.Index(layers, top(from))
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		for _, path := range paths[1:] {
			if to, ours := strings.CutPrefix(path, module); ours {
				checked++
				if from := strings.TrimPrefix(paths[0], module); !allowed(from, to) {
					t.Errorf("%s imports %s", from, to)
				}
			}
		}
	}
	if checked == 0 {
		t.Fatal("found no imports to check")
	}
}

func TestTheRuleOnImportsRefuses(t *testing.T) {
	for _, edge := range [][2]string{
		{"storage", "replication"}, {"storage", "internal/peer"}, {"internal/metadata", "drain"},
		{"client", "internal/metadata"}, {"client", "broker"}, {"drain", "broker"}, {"broker", "client"},
	} {
		if allowed(edge[0], edge[1]) {
			t.Errorf("%s may import %s", edge[0], edge[1])
		}
	}
}
