package lifecycle

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb/ebb/e2e/e2etest"
)

var securityFlag = flag.Bool("security", false, "run the long tests of security, one of which needs openssl")

func needSecurityFlag(t *testing.T) {
	if !*securityFlag {
		t.Skip("needs -security, which interop/security/run.sh gives")
	}
}

// claimRow returns the first of four free ports in a row, whose peer ports are free too. As in the
// testbed, a UDP socket of the same number keeps other tests away from each.
func claimRow(t *testing.T) int {
	claim := func(port int) bool {
		address := fmt.Sprint("127.0.0.1:", port)
		socket, err := net.ListenPacket("udp", address)
		if err != nil {
			return false
		}
		t.Cleanup(func() { socket.Close() })
		probe, err := net.Listen("tcp", address)
		return err == nil && probe.Close() == nil
	}
	for range 100 {
		first, free := 12000+rand.IntN(8000), true
		for port := first; port < first+4; port++ {
			free = free && claim(port) && claim(port+1000)
		}
		if free {
			return first
		}
	}
	t.Fatal("no free loopback ports")
	return 0
}

// The page's blocks run in its order, in one shell, and each command must succeed.
func TestTheCommandsOfTheSecurityPage(t *testing.T) {
	needSecurityFlag(t)
	t.Parallel()
	page, err := os.ReadFile("../../docs/security.md")
	e2etest.Must(t, err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	dir, bin, first := t.TempDir(), t.TempDir(), claimRow(t)
	moved := regexp.MustCompile(`\b909\d\b`).ReplaceAllStringFunc(script.String(), func(text string) string {
		port, _ := strconv.Atoi(text) // The pattern has only digits.
		return strconv.Itoa(port - 9092 + first)
	})
	e2etest.Must(t, os.Symlink(e2etest.Binary(), filepath.Join(bin, "ebb")))

	// The shell has a process group of its own, with which its nodes end.
	shell := exec.CommandContext(e2etest.Context(t), "sh", "-exc", "trap 'echo exit $?; kill -s KILL 0' EXIT\n"+moved)
	var stdout, stderr strings.Builder
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = dir, &stdout, &stderr, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	// The variable moves the port that the commands leave unsaid.
	shell.Env = []string{"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"), fmt.Sprint("EBB_BROKERS=127.0.0.1:", first)}
	err = shell.Run()
	want := regexp.MustCompile(`(?s)\n *1000\n.*CN=first-ca.*CN=second-ca.*required +required +2 .*required +required +1 .*` +
		`NOT secure.*shop +write on topic "orders".*no client would be locked out.*required +required.*\n *2000\nexit 0\n$`)
	if !want.MatchString(stdout.String()) {
		t.Fatalf("%v\n%s\n%s", err, &stdout, &stderr)
	}
}
