package testbed

import (
	"archive/zip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Build compiles ebb into dir and returns the program's path. The working
// directory must be inside ebb's source.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "ebb")
	if _, err := runIn(ctx, ".", "go", "build", "-o", binary, "github.com/ebb/ebb/cmd/ebb"); err != nil {
		return "", fmt.Errorf("building ebb: %w", err)
	}
	return binary, nil
}

// Previous is the commit of the last release, whose nodes must run beside those of this source.
const Previous = "39cfd5a"

// BuildPrevious compiles the last release into dir, from the history of the repository that
// holds the working directory, and returns the program's path.
func BuildPrevious(ctx context.Context, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	source, binary := filepath.Join(dir, "source"), filepath.Join(dir, "ebb-"+Previous)
	if err := checkOut(ctx, Previous, source); err != nil {
		return "", fmt.Errorf("%w\nRun this in a clone of ebb whose history reaches back to %s", err, Previous)
	}
	_, err = runIn(ctx, source, "go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/ebb")
	return binary, err
}

// checkOut writes the files of a commit to a new directory.
func checkOut(ctx context.Context, commit, dir string) error {
	top, err := runIn(ctx, ".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	archive := dir + ".zip"
	if _, err := runIn(ctx, top, "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	files, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer files.Close()
	return os.CopyFS(dir, files)
}

// runIn runs a command in a directory, and returns what it printed.
func runIn(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}
