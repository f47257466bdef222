package deploy

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// imageEnvironment returns the variables that the Dockerfile sets.
func imageEnvironment(t *testing.T) (env []string) {
	for _, line := range regexp.MustCompile(`(?m)^ENV (.*)`).FindAllStringSubmatch(deployed(t, "Dockerfile"), -1) {
		env = append(env, strings.Fields(line[1])...)
	}
	return env
}

// peerPort returns the one that a node takes by default. Of the settings, the last that says where to listen counts.
func peerPort(t *testing.T, settings []string) string {
	found := regexp.MustCompile(`(?:EBB_LISTEN=|--listen[ =])\S+:(\d+)`).FindAllStringSubmatch(strings.Join(settings, " "), -1)
	if found == nil {
		t.Fatalf("%q leave the node on loopback", settings)
	}
	port := must(strconv.Atoi(found[len(found)-1][1]))(t)
	return strconv.Itoa(port + 1000)
}

// Go marks the version as "+dirty" if the build's copy of the repository lacks a tracked file.
func TestTheImagesBuildLeavesOutOnlyWhatGitIgnores(t *testing.T) {
	for pattern := range strings.Lines(deployed(t, "Dockerfile.dockerignore")) {
		pattern = strings.TrimSpace(pattern)
		if strings.HasPrefix(pattern, "#") {
			continue
		}
		if !gitIgnores(t, pattern) {
			t.Errorf("the build leaves out %s, which no .gitignore names", pattern)
		}
	}
}

// gitIgnores reads the .gitignore beside a path, so that the test needs neither git nor a clone.
func gitIgnores(t *testing.T, path string) bool {
	rules := strings.Fields(deployed(t, filepath.Join("..", filepath.Dir(path), ".gitignore")))
	name := "/" + filepath.Base(path)
	return slices.Contains(rules, name) || slices.Contains(rules, name+"/")
}
