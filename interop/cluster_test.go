package interop

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// cluster is broker processes on loopback, numbered from 1.
type cluster struct {
	t       *testing.T
	dir     string
	logs    logs
	brokers string // every node's address, with commas
	addrs   map[int32]string
	nodes   map[int32]*process
	command func(id int32) []string // runs a node
	login   []kgo.Opt               // an admin's, if the cluster is secured
	flags   []string                // the same for commands of ebb
	client  *kgo.Client
	admin   *kadm.Client
	steps   []step // those that were announced
}

// planCluster starts nothing.
func planCluster(t *testing.T, addrs []string, login ...kgo.Opt) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), logs: newLogs(t), addrs: map[int32]string{}, nodes: map[int32]*process{}, login: login}
	c.brokers = strings.Join(addrs, ",")
	for i, addr := range addrs {
		c.addrs[int32(i+1)] = addr
	}
	var err error
	c.client, err = c.newClient(kgo.ProducerBatchCompression(kgo.NoCompression())) // kafkajs cannot read the default, snappy.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.client.Close)
	c.admin = kadm.NewClient(c.client)
	return c
}

// newCluster starts a cluster of ebb.
func newCluster(t *testing.T, size int) *cluster {
	return planCluster(t, freeAddresses(t, size)).startEbb()
}

// startEbb gives every node the flags too.
func (c *cluster) startEbb(flags ...string) *cluster {
	c.command = func(id int32) []string {
		name := fmt.Sprint(id)
		own := []string{os.Getenv("EBB"), "serve", "--id", name, "--data-dir", filepath.Join(c.dir, name), "--listen", c.addrs[id], "--join", c.brokers}
		return append(own, flags...)
	}
	for id := range c.addrs {
		c.start(id)
	}
	c.ebb("status", "--wait", "--nodes", strconv.Itoa(len(c.addrs)), "--timeout", "1m")
	return c
}

func (c *cluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.SeedBrokers(strings.Split(c.brokers, ",")...), kgo.MetadataMinAge(10 * time.Millisecond)}
	return kgo.NewClient(slices.Concat(common, c.login, options)...)
}

// freeAddresses lie below the ephemeral ports, so that nothing takes the port of a node that is down.
// The test holds the UDP port of the same number, which keeps tests that run beside it away too.
func freeAddresses(t *testing.T, n int) []string {
	const peerOffset = 1000
	free := func(port int) bool {
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			return false
		}
		t.Cleanup(func() { claim.Close() })
		l, err := net.Listen("tcp", addr)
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
	c.t.Helper()
	node, err := launch(c.t, c.logs.file(fmt.Sprint("node-", id)), c.command(id)...)
	if err != nil {
		c.t.Fatal(err)
	}
	c.nodes[id] = node
	c.t.Cleanup(func() {
		if c.t.Failed() && c.nodes[id] == node {
			c.t.Logf("node %d:\n%s", id, node.stderr.tail())
		}
	})
}

// must fails the test unless check comes true.
func (c *cluster) must(what string, check func() error) {
	c.t.Helper()
	if err := eventually(check); err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

func (c *cluster) ebb(args ...string) {
	c.t.Helper()
	run(c.t, "", slices.Concat([]string{os.Getenv("EBB")}, args, c.flags, []string{"--brokers", c.brokers})...)
}

func (c *cluster) createTopic(name string, partitions int) {
	c.t.Helper()
	c.ebb("topic", "create", name, "-p", strconv.Itoa(partitions))
}

func (c *cluster) coordinator(group string) int32 {
	c.t.Helper()
	var found kadm.FindCoordinatorResponse
	c.must("find the coordinator of "+group, func() error {
		found = c.admin.FindGroupCoordinators(c.t.Context(), group)[group]
		return found.Err
	})
	return found.NodeID
}

func (c *cluster) transactionCoordinator(id string) int32 {
	c.t.Helper()
	var found kadm.FindCoordinatorResponse
	c.must("find the coordinator of "+id, func() error {
		found = c.admin.FindTxnCoordinators(c.t.Context(), id)[id]
		return found.Err
	})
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

func (c *cluster) ends(topic string) (map[int32]int64, error) {
	return c.listOffsets(topic, c.admin.ListEndOffsets)
}

func (c *cluster) listOffsets(topic string, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (map[int32]int64, error) {
	ends := map[int32]int64{}
	err := eventually(func() error {
		listed, err := list(c.t.Context(), topic)
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return cmp.Or(err, listed.Error())
	})
	return ends, err
}

// read returns all that a topic holds now, each partition in its order.
func (c *cluster) read(topic string) ([]*kgo.Record, error) {
	ends, err := c.ends(topic)
	if err != nil {
		return nil, err
	}
	return c.readTo(topic, ends)
}

// readCommitted returns what a topic holds before its first open transactions, without what was aborted, and the markers apart.
func (c *cluster) readCommitted(topic string) (records, markers []*kgo.Record, err error) {
	ends, err := c.listOffsets(topic, c.admin.ListCommittedOffsets)
	if err != nil {
		return nil, nil, err
	}
	all, err := c.readTo(topic, ends, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	for _, r := range all {
		if r.Attrs.IsControl() {
			markers = append(markers, r)
		} else {
			records = append(records, r)
		}
	}
	return records, markers, err
}

// mustHaveNoAbort goes by the markers, since Streams and Connect get over an abort by themselves.
func (c *cluster) mustHaveNoAbort(topic string) {
	const abort = 0
	_, markers, err := c.readCommitted(topic)
	if err != nil || len(markers) == 0 {
		c.t.Fatalf("%s has %d markers: %v", topic, len(markers), err)
	}
	for _, m := range markers {
		if binary.BigEndian.Uint16(m.Key[2:]) == abort {
			c.t.Errorf("a transaction in %s was aborted at %s", topic, m.Timestamp.Format(clock))
		}
	}
}

func (c *cluster) readTo(topic string, ends map[int32]int64, options ...kgo.Opt) ([]*kgo.Record, error) {
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	reader, err := c.newClient(append(options, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()

	var records []*kgo.Record
	for len(ends) > 0 {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("read %s up to %v: %w", topic, ends, ctx.Err())
		}
		for _, r := range reader.PollFetches(ctx).Records() {
			records = append(records, r)
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return records, nil
}
