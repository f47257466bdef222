package interop

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// cluster is ebb processes on loopback, driven through the command line.
type cluster struct {
	t       *testing.T
	dir     string
	brokers string // every node's address, with commas
	addrs   map[int32]string
	nodes   map[int32]*process
	admin   *kadm.Client
}

func newCluster(t *testing.T, size int) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), addrs: map[int32]string{}, nodes: map[int32]*process{}}
	addrs := freeAddresses(size)
	c.brokers = strings.Join(addrs, ",")
	for i, addr := range addrs {
		c.addrs[int32(i+1)] = addr
		c.start(int32(i + 1))
	}
	c.ebb("status", "--wait", "--nodes", strconv.Itoa(size), "--timeout", "1m")

	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	return c
}

// freeAddresses lie below the ephemeral ports, so that nothing takes the port of a node that is down.
func freeAddresses(n int) []string {
	const peerOffset = 1000
	free := func(port int) bool {
		l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		return err == nil && l.Close() == nil
	}
	var addrs []string
	for port := 20000 + rand.IntN(8000); len(addrs) < n; port++ {
		if free(port) && free(port+peerOffset) {
			addrs = append(addrs, fmt.Sprintf("127.0.0.1:%d", port))
		}
	}
	return addrs
}

func (c *cluster) start(id int32) {
	name := fmt.Sprint(id)
	node := start(c.t, os.Getenv("EBB"), "serve",
		"--id", name, "--data-dir", filepath.Join(c.dir, name), "--listen", c.addrs[id], "--join", c.brokers)
	c.nodes[id] = node
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("node %d:\n%s", id, node.stderr.tail())
		}
	})
}

func (c *cluster) ebb(args ...string) {
	c.t.Helper()
	run(c.t, "", append(append([]string{os.Getenv("EBB")}, args...), "--brokers", c.brokers)...)
}

func (c *cluster) createTopic(name string, partitions int) {
	c.t.Helper()
	c.ebb("topic", "create", name, "-p", strconv.Itoa(partitions))
}

// drain empties a node and stops it.
func (c *cluster) drain(id int32) {
	c.t.Helper()
	c.ebb("drain", fmt.Sprint(id))
	if err := c.nodes[id].terminate(); err != nil {
		c.t.Fatalf("node %d did not stop cleanly: %v", id, err)
	}
}

// revive starts a node again and waits until it has caught up.
func (c *cluster) revive(id int32) {
	c.t.Helper()
	c.start(id)
	c.ebb("status", "--wait", "--timeout", "1m")
}

func (c *cluster) coordinator(group string) int32 {
	c.t.Helper()
	var found kadm.FindCoordinatorResponse
	if err := eventually(func() error {
		found = c.admin.FindGroupCoordinators(c.t.Context(), group)[group]
		return found.Err
	}); err != nil {
		c.t.Fatalf("find the coordinator of %s: %v", group, err)
	}
	return found.NodeID
}

// groupOn invents a name for a group that the node coordinates.
func (c *cluster) groupOn(id int32, prefix string) string {
	c.t.Helper()
	for i := range 100 {
		if group := fmt.Sprintf("%s-%d", prefix, i); c.coordinator(group) == id {
			return group
		}
	}
	c.t.Fatalf("node %d coordinates no group", id)
	return ""
}

// consumed returns how many records a topic has held, and an error unless the group has committed them all.
func (c *cluster) consumed(group, topic string) (int64, error) {
	ends, err := c.admin.ListEndOffsets(c.t.Context(), topic)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		return 0, err
	}
	commits, err := c.admin.FetchOffsets(c.t.Context(), group)
	if err != nil {
		return 0, err
	}
	var total int64
	for partition, end := range ends[topic] {
		if at := max(commits[topic][partition].At, 0); at != end.Offset {
			return 0, fmt.Errorf("%s/%d ends at %d, and the commit is %d", topic, partition, end.Offset, at)
		}
		total += end.Offset
	}
	return total, nil
}
