//go:build franz

// Package franz runs franz-go's own integration tests against an ebb cluster.
package franz

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const kgo = "github.com/twmb/franz-go/pkg/kgo"

// unadvertised matches the tests that may skip themselves: those of share
// groups, and one that needs a broker that does not advertise Produce v2.
var unadvertised = regexp.MustCompile(`Share|^TestIssueProduceBrokerTooOldFailsRecords$`)

func output(t *testing.T, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// integrationTests names the tests that talk to KGO_SEEDS. The others test franz-go alone.
func integrationTests(t *testing.T) []string {
	files, err := filepath.Glob(filepath.Join(output(t, "go", "list", "-f", "{{.Dir}}", kgo), "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	function := regexp.MustCompile(`(?ms)^func (Test\w+)\(.*?^}`)
	connects := regexp.MustCompile(`newTestClient\(|tmpTopic|adm\(\)|getSeedBrokers\(`)
	var names []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range function.FindAllStringSubmatch(string(source), -1) {
			if connects.MatchString(match[0]) {
				names = append(names, match[1])
			}
		}
	}
	if !slices.Contains(names, "TestGroupETL") || !slices.Contains(names, "TestTxnEtl") {
		t.Fatalf("franz-go's tests have changed shape: found only %v", names)
	}
	return names
}

func freeAddresses(t *testing.T, n int) []string {
	var addresses []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

func startCluster(t *testing.T) (seeds string) {
	const nodes = 3
	ebb, addresses := os.Getenv("EBB"), freeAddresses(t, 2*nodes)
	seeds = strings.Join(addresses[:nodes], ",")
	for i := range nodes {
		var log bytes.Buffer
		node := exec.CommandContext(t.Context(), ebb, "serve", "--id", fmt.Sprint(i+1), "--data-dir", t.TempDir(),
			"--listen", addresses[i], "--peer-listen", addresses[nodes+i], "--join", seeds)
		node.Stderr = &log
		if err := node.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = node.Wait() // it is killed
			if t.Failed() {
				t.Logf("node %d:\n%s", i+1, tail(log.String()))
			}
		})
	}
	output(t, ebb, "status", "--brokers", seeds, "--wait", "--nodes", fmt.Sprint(nodes), "--timeout", "2m")
	return seeds
}

func tail(s string) string { return s[max(len(s)-4000, 0):] }

func TestFranzGo(t *testing.T) {
	names := integrationTests(t)
	suite := exec.Command("go", "test", "-json", "-count=1", "-timeout=15m", "-run", "^("+strings.Join(names, "|")+")$", kgo)
	suite.Env = append(os.Environ(), "KGO_SEEDS="+startCluster(t), "KGO_LOG_LEVEL=none")
	suite.Stderr = os.Stderr
	stdout, exit := suite.Output()

	printed, outcomes := map[string]string{}, map[string][]string{}
	for events := json.NewDecoder(bytes.NewReader(stdout)); ; {
		var e struct{ Action, Test, Output string }
		if err := events.Decode(&e); err == io.EOF {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		printed[e.Test] = tail(printed[e.Test] + e.Output)
		if e.Test != "" {
			outcomes[e.Action] = append(outcomes[e.Action], e.Test)
		}
	}
	for _, name := range outcomes["run"] {
		skipped := slices.Contains(outcomes["skip"], name)
		if !slices.Contains(outcomes["pass"], name) && (!skipped || !unadvertised.MatchString(name)) {
			t.Errorf("%s did not pass:\n%s", name, printed[name])
		}
	}
	if exit != nil {
		t.Errorf("go test: %v\n%s", exit, printed[""])
	}
	t.Logf("%d tests and subtests passed; skipped themselves: %s", len(outcomes["pass"]), strings.Join(outcomes["skip"], " "))
}
