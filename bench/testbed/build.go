package testbed

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Build compiles ebb into dir and returns the program's path. The working
// directory must be inside ebb's source.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "ebb")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/ebb/ebb/cmd/ebb")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ebb: %w\n%s", err, output)
	}
	return binary, nil
}
