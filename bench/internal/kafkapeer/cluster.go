// Package kafkapeer runs Apache Kafka from a folder of jars, as the peer that ebb
// is measured against. Its nodes listen on loopback and keep Kafka's defaults,
// but for Overrides.
package kafkapeer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/internal/proc"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// Overrides are the settings that differ from Kafka's defaults, a line each.
const Overrides = "" +
	// Kafka's fixed buffers are about one loopback packet, and cut its speed with
	// small batches to a tenth. So the kernel sizes them, as it does ebb's.
	"socket.send.buffer.bytes=-1\nsocket.receive.buffer.bytes=-1\nreplica.socket.receive.buffer.bytes=-1\n" +
	// A deleted topic must be gone before the next measurement begins.
	"log.segment.delete.delay.ms=1000\nlog.initial.task.delay.ms=1000"

// JavaFlags are those of Kafka's own start script.
const JavaFlags = "-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 " +
	"-XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 -Djava.awt.headless=true"

// Version reads Kafka's version off the name of its jar.
func Version(libs string) (string, error) {
	entries, err := os.ReadDir(libs)
	if err != nil {
		return "", fmt.Errorf("looking for Kafka's jars: %w", err)
	}
	for _, entry := range entries {
		if rest, found := strings.CutPrefix(entry.Name(), "kafka_2.13-"); found && strings.HasSuffix(rest, ".jar") {
			return strings.TrimSuffix(rest, ".jar"), nil
		}
	}
	return "", fmt.Errorf("%s has no kafka_2.13-*.jar; interop/kafka/fetch.sh fills such a folder", libs)
}

// Cluster is a KRaft cluster. Its nodes are numbered from 1, and the first
// three are controllers as well.
type Cluster struct {
	libs, dir string
	ports     proc.Ports
	nodes     []*node
	admin     *kadm.Client
}

type node struct {
	address, controller string
	path                string // of the data; the settings and the log lie beside it
	process             *proc.Process
}

// Start runs a cluster in a new directory under dir. Close must follow.
func Start(ctx context.Context, libs, dir string, nodes int) (*Cluster, error) {
	dir, err := os.MkdirTemp(dir, "kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{libs: libs, dir: dir}
	if err := c.start(ctx, nodes); err != nil {
		return nil, errors.Join(fmt.Errorf("starting Kafka: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, nodes int) error {
	var voters []string
	for id := 1; id <= nodes; id++ {
		address, err := c.ports.Reserve()
		controller, controllerErr := c.ports.Reserve()
		if err := errors.Join(err, controllerErr); err != nil {
			return err
		}
		c.nodes = append(c.nodes, &node{address: address, controller: controller, path: filepath.Join(c.dir, fmt.Sprint("node-", id))})
		if id <= 3 {
			voters = append(voters, fmt.Sprintf("%d@%s", id, controller))
		}
	}
	for i, n := range c.nodes {
		if err := os.WriteFile(n.path+".properties", []byte(n.settings(i+1, voters)), 0o644); err != nil {
			return err
		}
		format := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(c.libs, "*"),
			"kafka.tools.StorageTool", "format", "-t", "ebb-bench-kafka-peer-A", "-c", n.path+".properties")
		if output, err := format.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
	}
	if err := c.Launch(); err != nil {
		return err
	}
	client, err := workload.NewClient(c)
	if err != nil {
		return err
	}
	c.admin = kadm.NewClient(client)
	return await.Until(ctx, func() error {
		if err := c.listening(); err != nil {
			return err
		}
		for i := range c.nodes {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[i])
			if err != nil {
				return err
			}
			if len(metadata.Brokers) < nodes {
				return fmt.Errorf("%d of %d nodes are up", len(metadata.Brokers), nodes)
			}
		}
		return nil
	})
}

func (n *node) settings(id int, voters []string) string {
	roles, listeners := "broker", "PLAINTEXT://"+n.address
	if id <= len(voters) {
		roles, listeners = "broker,controller", listeners+",CONTROLLER://"+n.controller
	}
	return strings.Join([]string{
		fmt.Sprint("node.id=", id),
		"process.roles=" + roles,
		"listeners=" + listeners,
		"advertised.listeners=" + listeners,
		"controller.listener.names=CONTROLLER",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"log.dirs=" + n.path,
		fmt.Sprint("offsets.topic.replication.factor=", len(voters)),
		Overrides,
	}, "\n")
}

// Launch starts the processes, and waits for nothing.
func (c *Cluster) Launch() (err error) {
	for _, n := range c.nodes {
		cmd := exec.Command("java", append(strings.Fields(JavaFlags), "-cp", filepath.Join(c.libs, "*"), "kafka.Kafka", n.path+".properties")...)
		n.process, err = proc.Start(cmd, n.path+".log", nil)
		if err != nil {
			return err
		}
	}
	return nil
}

// listening tells which node does not yet accept connections.
func (c *Cluster) listening() error {
	for i, n := range c.nodes {
		if !n.process.Running() {
			return await.Never(fmt.Errorf("node %d has exited: %s", i+1, proc.Tail(n.path+".log", 20)))
		}
		conn, err := net.Dial("tcp", n.address)
		if err != nil {
			return err
		}
		conn.Close()
	}
	return nil
}

// Stop shuts the nodes down cleanly.
func (c *Cluster) Stop(ctx context.Context) error {
	for _, n := range c.nodes {
		n.process.Signal(syscall.SIGTERM)
		if _, err := n.process.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Addresses lists the nodes' client addresses.
func (c *Cluster) Addresses() (addresses []string) {
	for _, n := range c.nodes {
		addresses = append(addresses, n.address)
	}
	return addresses
}

// Dir holds the files of all nodes.
func (c *Cluster) Dir() string { return c.dir }

// Processes lists the nodes' processes.
func (c *Cluster) Processes() (processes []*proc.Process) {
	for _, n := range c.nodes {
		processes = append(processes, n.process)
	}
	return processes
}

// WaitDeleted waits until no node has a file of the topic.
func (c *Cluster) WaitDeleted(ctx context.Context, topic string) error {
	return await.Until(ctx, func() error {
		for _, n := range c.nodes {
			entries, err := os.ReadDir(n.path)
			if err != nil {
				return await.Never(err)
			}
			for _, entry := range entries {
				if strings.HasPrefix(entry.Name(), topic+"-") {
					return fmt.Errorf("%s is still in %s", entry.Name(), n.path)
				}
			}
		}
		return nil
	})
}

// Close kills the nodes and removes their data.
func (c *Cluster) Close() error {
	if c.admin != nil {
		c.admin.Close()
	}
	for _, n := range c.nodes {
		if n.process != nil {
			n.process.Kill()
		}
	}
	c.ports.Release()
	return os.RemoveAll(c.dir)
}
