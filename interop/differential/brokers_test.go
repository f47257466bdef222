//go:build differential

package differential

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience bounds every wait. It is long, since Kafka starts slowly on a loaded machine.
const patience = 2 * time.Minute

func setting(t *testing.T, name string) string {
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: use run.sh", name)
	}
	return value
}

// freeAddresses returns n different loopback addresses.
func freeAddresses(t *testing.T, n int) []string {
	var addresses []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// start runs a broker until the test ends, and returns once it listens.
func start(t *testing.T, address, program string, args ...string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	running, exited := context.WithTimeout(context.Background(), patience)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer exited()
		_ = cmd.Wait() // it is killed
	}()
	t.Cleanup(func() { <-done })
	for running.Err() == nil {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	output, _ := os.ReadFile(log.Name())
	t.Fatalf("%s does not listen on %s:\n%s", program, address, output)
}

func startEbb(t *testing.T) string {
	a := freeAddresses(t, 2)
	start(t, a[0], setting(t, "EBB"), "serve", "--data-dir", t.TempDir(), "--listen", a[0], "--peer-listen", a[1])
	return a[0]
}

func startKafka(t *testing.T) string {
	a, dir := freeAddresses(t, 2), t.TempDir()
	properties := filepath.Join(dir, "server.properties")
	err := os.WriteFile(properties, fmt.Appendf(nil, `node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=8
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=8
transaction.abort.timed.out.transaction.cleanup.interval.ms=100
group.initial.rebalance.delay.ms=0
group.consumer.assignment.interval.ms=0
group.consumer.assignor.offload.enable=false
group.consumer.heartbeat.interval.ms=3000
group.consumer.min.heartbeat.interval.ms=3000
`, a[0], a[1], dir), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	java := []string{"-Xmx1g", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(setting(t, "KAFKA_LIBS"), "*")}
	format := exec.Command("java", append(java, "kafka.tools.StorageTool", "format", "-t", "ZGlmZmVyZW50aWFsLWViYg", "-c", properties)...)
	if output, err := format.CombinedOutput(); err != nil {
		t.Fatalf("formatting Kafka's directory: %v\n%s", err, output)
	}
	start(t, a[0], "java", append(java, "kafka.Kafka", properties)...)
	return a[0]
}
