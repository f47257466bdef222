//go:build mixed

package mixed

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb/ebb/e2e/e2etest"
)

// release is the commit whose nodes must run beside ours.
const release = "39cfd5a"

// buildRelease returns the path of the released program.
func buildRelease(t *testing.T) string {
	run := func(dir string, command ...string) string {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s\nThe repository's history must reach back to %s.", command, err, output, release)
		}
		return strings.TrimSpace(string(output))
	}
	dir := t.TempDir()
	archive, source, binary := filepath.Join(dir, "source.zip"), filepath.Join(dir, "source"), filepath.Join(dir, "ebb")
	run(run(".", "git", "rev-parse", "--show-toplevel"), "git", "archive", "--output", archive, release)
	files, err := zip.OpenReader(archive)
	e2etest.Must(t, err)
	defer files.Close()
	e2etest.Must(t, os.CopyFS(source, files))
	run(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/ebb")
	return binary
}
