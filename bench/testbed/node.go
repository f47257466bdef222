package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/internal/await"
)

// Node is one broker, across all its runs.
type Node struct {
	ID int32
	// Dir is the data directory, and LogPath has the output of every run.
	Dir, LogPath string
	// Flags are for the next run, and replace those of the same name.
	Flags []string
	// Binary, if set, is the program of the next run, in place of the cluster's.
	Binary string

	cluster                      *Cluster
	address, peer, peerAdvertise string
	process                      *proc.Process
	proxy                        *proxy.Proxy
	frozen                       bool
}

// NewNode lays out a node with the next id, and does not start it.
func (c *Cluster) NewNode() (*Node, error) {
	c.mu.Lock()
	id := len(c.nodes) + 1
	dir := filepath.Join(c.Dir, fmt.Sprint("node-", id))
	n := &Node{ID: int32(id), Dir: dir, LogPath: dir + ".log", cluster: c}
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	return n, n.Move()
}

// Move gives the node new addresses for its next run.
func (n *Node) Move() error {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs [3]error
	n.address, errs[0] = c.ports.Reserve()
	n.peer, errs[1] = c.ports.Reserve()
	n.peerAdvertise = n.peer
	if c.Network != nil {
		n.peerAdvertise, errs[2] = c.ports.Reserve()
	}
	return errors.Join(errs[:]...)
}

// PeerAddress is where the node listens for other nodes.
func (n *Node) PeerAddress() string {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.peer
}

// Address is where clients reach the node.
func (n *Node) Address() string {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.address
}

// Process is the node's latest run, or nil before the first.
func (n *Node) Process() *proc.Process {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.process
}

// Running reports whether the node has a process, which may be frozen.
func (n *Node) Running() bool {
	p := n.Process()
	return p != nil && p.Running()
}

// Launch starts the node's process, and waits for nothing.
func (n *Node) Launch() error {
	if n.Running() {
		return fmt.Errorf("node %d is already running", n.ID)
	}
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	// As in production, every node gets the same list.
	var join []string
	for _, other := range c.nodes {
		join = append(join, other.address)
	}
	args := []string{"serve", "--id", fmt.Sprint(n.ID), "--data-dir", n.Dir, "--listen", n.address,
		"--peer-listen", n.peer, "--peer-advertise", n.peerAdvertise}
	if int(n.ID) <= len(c.options.Racks) {
		args = append(args, "--rack", c.options.Racks[n.ID-1])
	}
	if len(join) > 1 {
		args = append(args, "--join", strings.Join(join, ","))
	}
	cmd := exec.Command(cmp.Or(n.Binary, c.options.Binary), override(override(args, c.options.Flags), n.Flags)...)
	cmd.Env = c.environment()

	// The proxy lives exactly as long as the process, because other nodes take
	// a port that refuses as proof of death, and one that accepts as doubt.
	onExit := func() {}
	if c.Network != nil {
		p, err := c.Network.Listen(n.ID, n.peerAdvertise, n.peer)
		if err != nil {
			return err
		}
		n.proxy, onExit = p, p.Close
	}
	process, err := proc.Start(cmd, n.LogPath, onExit)
	if err != nil {
		onExit()
		return fmt.Errorf("starting node %d: %w", n.ID, err)
	}
	n.process, n.frozen = process, false
	return nil
}

// override appends flags to a command line, and takes those of the same name out of it, with their values.
func override(args, flags []string) (kept []string) {
	name := func(arg string) string { return strings.SplitN(arg, "=", 2)[0] }
	dropping := false
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") {
			dropping = slices.ContainsFunc(flags, func(flag string) bool { return name(flag) == name(arg) })
		}
		if !dropping {
			kept = append(kept, arg)
		}
	}
	return append(kept, flags...)
}

// Start is Launch, then WaitReady.
func (n *Node) Start(ctx context.Context) error {
	if err := n.Launch(); err != nil {
		return err
	}
	return n.WaitReady(ctx)
}

// WaitReady waits until the node has recovered, joined and caught up.
func (n *Node) WaitReady(ctx context.Context) error {
	return await.Until(ctx, func() error {
		if !n.Running() {
			return await.Never(fmt.Errorf("node %d has exited: %s", n.ID, n.LogTail(5)))
		}
		_, err := n.Get(ctx, "/readyz")
		return err
	})
}

// Signal sends a signal to the node, if it has ever run.
func (n *Node) Signal(sig syscall.Signal) {
	if p := n.Process(); p != nil {
		p.Signal(sig)
	}
}

// Wait waits for the process to end, and returns its exit code.
func (n *Node) Wait(ctx context.Context) (int, error) { return n.Process().Wait(ctx) }

// Stop sends SIGTERM and waits for the node to exit with 0.
func (n *Node) Stop(ctx context.Context) error {
	n.Signal(syscall.SIGTERM)
	code, err := n.Wait(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d: %s", code, n.LogTail(5))
	}
	if err != nil {
		return fmt.Errorf("stopping node %d: %w", n.ID, err)
	}
	return nil
}

// Kill is kill -9. It returns when the process is gone.
func (n *Node) Kill() {
	n.cluster.mu.Lock()
	process, front := n.process, n.proxy
	n.cluster.mu.Unlock()
	if front != nil {
		// Whoever sees the node's connections close must find its port closed too.
		front.Refuse()
	}
	if process != nil {
		process.Kill()
	}
}

// Freeze is SIGSTOP.
func (n *Node) Freeze() { n.setFrozen(true, syscall.SIGSTOP) }

// Thaw is SIGCONT.
func (n *Node) Thaw() { n.setFrozen(false, syscall.SIGCONT) }

func (n *Node) setFrozen(frozen bool, sig syscall.Signal) {
	n.Signal(sig)
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.frozen = frozen
}

// Wipe kills the node and deletes its data directory.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.Dir)
}

// Backup copies the data directory to a new one. The node must be stopped or frozen.
func (n *Node) Backup(ctx context.Context, to string) error {
	if n.Running() {
		// SIGSTOP takes hold of each thread only when its system call returns.
		if err := await.Until(ctx, n.Process().CheckFrozen); err != nil {
			return err
		}
	}
	return os.CopyFS(to, os.DirFS(n.Dir))
}

// Restore kills the node and replaces its data directory with a Backup.
func (n *Node) Restore(from string) error {
	if err := n.Wipe(); err != nil {
		return err
	}
	return os.CopyFS(n.Dir, os.DirFS(from))
}

// Log returns all that the node has printed, in all its runs.
func (n *Node) Log() (string, error) {
	text, err := os.ReadFile(n.LogPath)
	return string(text), err
}

// LogTail returns the last lines of the log, or why it cannot be read.
func (n *Node) LogTail(lines int) string { return proc.Tail(n.LogPath, lines) }
