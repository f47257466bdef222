// Package testbed runs real `ebb serve` processes on loopback, for the demo,
// the tests and the benchmarks, and does to them what fate and operators do.
package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/client"
)

// Options describe a cluster.
type Options struct {
	// Binary is the path of the ebb program.
	Binary string
	// Dir is where the cluster makes a directory of its own, which Close
	// removes. The default is the system's place for temporary files.
	Dir   string
	Nodes int
	// Racks has the rack of node 1, node 2 and so on.
	Racks []string
	// Flags go to every `ebb serve`.
	Flags []string
	// Proxies sends all traffic between nodes through Cluster.Network.
	Proxies bool
	// Secured gives the nodes TLS and a cluster secret, and has clients log in.
	Secured bool
}

// Cluster is a set of nodes, numbered from 1.
type Cluster struct {
	// Network breaks links and counts their bytes. It is nil without Proxies.
	Network *proxy.Network
	Dir     string
	options Options
	access  access

	mu      sync.Mutex // guards what follows, and the changing fields of each node
	ports   proc.Ports
	nodes   []*Node
	clients map[string]*client.Client // by their addresses
}

// New lays out a cluster and starts none of its nodes. Close must follow.
func New(options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp(options.Dir, "ebb-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options, clients: map[string]*client.Client{}}
	if options.Proxies {
		c.Network = &proxy.Network{}
	}
	if options.Secured {
		c.access, err = secure(dir)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for range options.Nodes {
		if _, err := c.NewNode(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// Start is New, then StartAll.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c, err := New(options)
	if err != nil {
		return nil, err
	}
	if err := c.StartAll(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, c.Logs(10)), c.Close())
	}
	return c, nil
}

// StartAll starts the nodes that are not running, and waits until the cluster
// is healthy and has filled its quorum.
func (c *Cluster) StartAll(ctx context.Context) error {
	nodes := slices.DeleteFunc(c.Nodes(), (*Node).Running)
	for _, n := range nodes {
		if err := n.Launch(); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		if err := n.WaitReady(ctx); err != nil {
			return err
		}
	}
	return c.WaitHealthy(ctx)
}

// Add starts a node with the next id and further flags, and waits until it is ready.
func (c *Cluster) Add(ctx context.Context, flags ...string) (*Node, error) {
	n, err := c.NewNode()
	if err != nil {
		return nil, err
	}
	n.Flags = append(n.Flags, flags...)
	return n, n.Start(ctx)
}

// Nodes lists every node, running or not.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Node returns the node with an id.
func (c *Cluster) Node(id int32) *Node { return c.Nodes()[id-1] }

// Addresses lists the client addresses of the nodes that can answer: those
// that run and are not frozen, or all if there is none.
func (c *Cluster) Addresses() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all, awake []string
	for _, n := range c.nodes {
		all = append(all, n.address)
		if n.process != nil && n.process.Running() && !n.frozen {
			awake = append(awake, n.address)
		}
	}
	if awake == nil {
		return all
	}
	return awake
}

// Processes lists the processes that are running.
func (c *Cluster) Processes() []*proc.Process {
	var running []*proc.Process
	for _, n := range c.Nodes() {
		if n.Running() {
			running = append(running, n.Process())
		}
	}
	return running
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares an `ebb` command that is aimed at the cluster.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	return c.CommandOf(ctx, c.options.Binary, args...)
}

// CommandOf is Command for another ebb program.
func (c *Cluster) CommandOf(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(c.environment(), "EBB_BROKERS="+strings.Join(c.Addresses(), ","))
	return cmd
}

// Run runs such a command. An exit code other than 0 is no error.
func (c *Cluster) Run(ctx context.Context, args ...string) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd := c.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		return Result{}, fmt.Errorf("ebb %s: %w\n%s", strings.Join(args, " "), errors.Join(err, context.Cause(ctx)), &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, nil
}

// environment leaves out the user's own ebb settings, which could point a
// node at a real cluster or its data.
func (c *Cluster) environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "EBB_") })
	return append(inherited, c.access.environment...)
}

// Logs returns the last lines of each node's log.
func (c *Cluster) Logs(lines int) string {
	var text strings.Builder
	for _, n := range c.Nodes() {
		fmt.Fprintf(&text, "--- node %d\n%s\n", n.ID, n.LogTail(lines))
	}
	return text.String()
}

// KillAll ends every node with SIGKILL, at the same moment.
func (c *Cluster) KillAll() {
	var killing sync.WaitGroup
	for _, n := range c.Nodes() {
		killing.Go(n.Kill)
	}
	killing.Wait()
}

// Close kills the nodes and removes their data and logs.
func (c *Cluster) Close() error {
	c.KillAll()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, admin := range c.clients {
		admin.Close()
	}
	clear(c.clients)
	c.ports.Release()
	return os.RemoveAll(c.Dir)
}
