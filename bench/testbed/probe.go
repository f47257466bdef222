package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
)

// Get returns the body of one of the node's HTTP pages. Any status but 200 is an error.
func (n *Node) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Address()+path, nil)
	if err != nil {
		return "", err
	}
	response, err := n.cluster.access.do(request)
	if err != nil {
		return "", fmt.Errorf("node %d: %w", n.ID, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("node %d answers %s with %s: %s", n.ID, path, response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// Metric reads a series from /metrics. Its name includes its labels, if it has any.
func (n *Node) Metric(ctx context.Context, series string) (float64, error) {
	page, err := n.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(page) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("node %d has no metric %s", n.ID, series)
}

// Files maps the path of each file in the data directory to its size.
func (n *Node) Files() (map[string]int64, error) {
	sizes := map[string]int64{}
	err := filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			info, err = entry.Info()
			if err == nil {
				sizes[path] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A running node deletes files.
		}
		return err
	})
	return sizes, err
}

// DiskUse is the size of the files in the data directory.
func (n *Node) DiskUse() (int64, error) {
	sizes, err := n.Files()
	var sum int64
	for _, size := range sizes {
		sum += size
	}
	return sum, err
}
