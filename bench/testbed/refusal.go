package testbed

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"strings"
)

// CheckExits starts a stopped node. It fails unless the node exits with an error that has the given words.
func (n *Node) CheckExits(ctx context.Context, words string) error {
	if err := n.Launch(); err != nil {
		return err
	}
	code, err := n.Wait(ctx)
	if err != nil {
		return fmt.Errorf("node %d should refuse with %q: %w", n.ID, words, err)
	}
	if code == 0 || !strings.Contains(n.LogTail(1), words) {
		return fmt.Errorf("node %d exits with %d, and should refuse with %q:\n%s", n.ID, code, words, n.LogTail(5))
	}
	return nil
}

// CheckRefuses runs a program on the directory of a stopped node. It fails unless
// the program exits with an error that has the given words, and changes no file.
func (n *Node) CheckRefuses(ctx context.Context, binary, words string) error {
	before, err := n.checksums()
	if err != nil {
		return err
	}
	usual := n.Binary
	n.Binary = binary
	err = n.CheckExits(ctx, words)
	n.Binary = usual
	if err != nil {
		return err
	}
	after, err := n.checksums()
	if err == nil && !maps.Equal(before, after) {
		err = fmt.Errorf("%s has changed the directory of node %d", binary, n.ID)
	}
	return err
}

// checksums maps the path of each file in the data directory to a hash of its content.
func (n *Node) checksums() (map[string][sha256.Size]byte, error) {
	files, err := n.Files()
	if err != nil {
		return nil, err
	}
	sums := map[string][sha256.Size]byte{}
	for path := range files {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sums[path] = sha256.Sum256(content)
	}
	return sums, nil
}
