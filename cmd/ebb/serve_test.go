package main

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb/ebb/internal/certtest"
)

func TestANodeThatWaitsToJoinOutlivesAHangupAndTakesUpItsFile(t *testing.T) {
	t.Parallel()
	const secret = "hush, the cluster's secret"
	dir := t.TempDir()
	right, wrong := filepath.Join(dir, "right"), filepath.Join(dir, "wrong")
	certtest.Write(t, right, []byte(secret))
	certtest.Write(t, wrong, []byte(secret+"?"))
	_, first := serve(t, "--data-dir", t.TempDir(), "--cluster-secret-file", right, "--admin-password-file", right)

	node := exec.CommandContext(t.Context(), "ebb", "serve", "--listen=127.0.0.1:0", "--data-dir", t.TempDir(), "--join", first, "--cluster-secret-file", wrong)
	log, err := node.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(log)
	logs := func(want string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), "hush") {
				t.Errorf("the log holds the secret: %s", lines.Text())
			}
			if strings.Contains(lines.Text(), want) {
				return
			}
		}
		t.Fatalf("the node ended before it logged %q: %v", want, node.Wait())
	}
	logs("the same cluster secret")
	if err := node.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	certtest.Write(t, wrong, []byte(secret))
	logs(`subject=--cluster-secret-file detail="1 cluster secret" outcome=done`)
	logs(`action=start subject=secured detail="no certificate; 1 cluster secret"`)
	logs("none has changed")
	if code := terminate(t, node); code != exitDone {
		t.Errorf("exit code %d", code)
	}
}
