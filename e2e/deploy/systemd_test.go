package deploy

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/e2e/e2etest"
)

// directive returns the words of each line that sets it in the unit, with the specifiers filled in.
func directive(t *testing.T, name string) (lines [][]string) {
	unit := strings.NewReplacer("\\\n", " ", "%t", "/run").Replace(deployed(t, "ebb.service"))
	for _, m := range regexp.MustCompile(`(?m)^`+name+`=\+?(.*)`).FindAllStringSubmatch(unit, -1) {
		lines = append(lines, strings.Fields(m[1]))
	}
	if lines == nil {
		t.Fatalf("the unit has no %s", name)
	}
	return lines
}

func TestTheUnitStartsANodeAndAReloadHandsItNewFiles(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the unit's commands are those of Linux")
	}
	const host = "ebb1.example"
	s := newSite(t)
	run := func(commands [][]string) {
		for _, words := range commands {
			if out, err := exec.Command(words[0], s.localizeAll(host, words[1:])...).CombinedOutput(); err != nil {
				t.Fatalf("%q: %v\n%s", words, err, out)
			}
		}
	}
	read := func(path string) string { return string(must(os.ReadFile(s.path(host, path)))(t)) }

	s.provide(host, "/etc/ebb")
	s.write(host, "/etc/ebb/ebb.yaml", "listen: "+s.address(host, "9092"))
	e2etest.Must(t, os.MkdirAll(s.path(host, "/run/"+directive(t, "RuntimeDirectory")[0][0]), 0o700))
	run(directive(t, "ExecStartPre"))
	args := directive(t, "ExecStart")[0][1:]
	s.start(host, "10092", args, nil)
	s.checkServes(s.address(host, "9092"), s.trust())
	s.checkKeepsData(host, "/var/lib/"+directive(t, "StateDirectory")[0][0])

	files := map[string]string{"--cluster-secret-file": "cluster.secret", "--tls-cert": "cert.pem", "--tls-key": "key.pem", "--tls-ca": "ca.pem"}
	for _, name := range files {
		s.write(host, "/etc/ebb/"+name, "the new "+name)
	}
	reload := directive(t, "ExecReload")
	last := len(reload) - 1
	if !slices.Equal(reload[last], []string{"kill", "-HUP", "$MAINPID"}) {
		t.Fatalf("a reload ends with %q, and not with SIGHUP", reload[last])
	}
	run(reload[:last])
	for flag, name := range files {
		if read(args[slices.Index(args, flag)+1]) != "the new "+name {
			t.Errorf("after a reload, %s still names the old file", flag)
		}
	}
}
