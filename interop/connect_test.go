package interop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// workerSettings take the brokers, the group and the REST address. The default discovery of plugins scans every jar, for seconds.
const workerSettings = `bootstrap.servers=%s
group.id=%s
listeners=http://%s
exactly.once.source.support=enabled
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
consumer.isolation.level=read_committed
offset.flush.interval.ms=500
plugin.discovery=service_load
`

// TestConnect has two workers copy a growing file to a topic, exactly once, and from there to another file. The node that is drained
// and stopped coordinates the workers, the source's transactions and the sink's group, and leads a part of the topic.
func TestConnect(t *testing.T) {
	only(t, "connect")
	const topic, drained = "lines", nodes
	c := newCluster(t, nodes)
	c.createTopic(topic, partitions)
	group := c.groupOn(drained, "workers")
	sinkGroup := c.groupOn(drained, "connect-sink")
	source := c.sourceOn(drained, group)
	workers := startConnect(c, group)

	input, err := os.Create(filepath.Join(c.dir, "input"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close() })
	output := filepath.Join(c.dir, "output")
	workers.create(source, map[string]string{
		"connector.class": "Lines$Source", "file": input.Name(), "topic": topic, "exactly.once.support": "required",
		"transaction.boundary": "interval", "transaction.boundary.interval.ms": "500", // So a transaction is open nearly all the time.
	})
	workers.create(strings.TrimPrefix(sinkGroup, "connect-"), map[string]string{"connector.class": "Lines$Sink", "file": output, "topics": topic})
	sunk := func() ([]string, error) {
		text, err := os.ReadFile(output)
		return strings.Fields(string(text)), err
	}
	lines := startFeed(t, "line-", func(value string) error {
		_, err := fmt.Fprintln(input, value)
		return err
	})
	lines.advance(c, sunk)
	c.must("before the drain", func() error {
		return cmp.Or(c.coordinates(drained, taskID(group, source)), c.leadsPartOf(drained, topic), workers.settled(group))
	})

	began := time.Now()
	c.announce("drain node %d", drained)
	ebbOperator{c}.drain(drained)
	lines.advance(c, sunk)
	c.announce("stop node %d", drained)
	ebbOperator{c}.stop(drained)
	lines.advance(c, sunk)
	c.mustHaveUndisturbedTasks("connect-status", began)
	c.mustHaveNoAbort(topic)

	c.announce("restart the source, which must find its place in the offsets that it committed")
	workers.call(http.MethodPost, "/connectors/"+source+"/tasks/0/restart", nil)
	lines.advance(c, sunk)
	written := lines.stop()
	c.must("the sink's commits", func() error { return c.hasCommittedAll(sinkGroup, topic, len(written)) })
	stored, err := c.committedValues(topic)
	if err := cmp.Or(err, eachOnce(stored, written)); err != nil {
		t.Errorf("the topic: %v", err)
	}
	copied, err := sunk()
	if err := cmp.Or(err, eachOnce(copied, written)); err != nil {
		t.Errorf("the sink's file: %v", err)
	}
	c.mustHaveUndisturbedTasks("connect-status", time.Now())
}

// taskID is the transactional id that Connect gives a source's first task.
func taskID(group, source string) string { return group + "-" + source + "-0" }

// sourceOn invents a name for a source whose transactions the node coordinates.
func (c *cluster) sourceOn(id int32, group string) string {
	for _, name := range numbered("source-", 100) {
		if c.transactionCoordinator(taskID(group, name)) == id {
			return name
		}
	}
	c.t.Fatalf("node %d coordinates no transactions", id)
	return ""
}

// hasCommittedAll wants the topic to have so many committed records, and the group to be past them.
func (c *cluster) hasCommittedAll(group, topic string, count int) error {
	time.Sleep(askEvery)
	records, _, readErr := c.readCommitted(topic)
	offsets, err := c.admin.FetchOffsets(c.t.Context(), group)
	if err := cmp.Or(readErr, err); err != nil {
		return err
	}
	if len(records) < count {
		return fmt.Errorf("%s has %d records of %d", topic, len(records), count)
	}
	for _, r := range records {
		if committed, _ := offsets.Lookup(topic, r.Partition); committed.At <= r.Offset {
			return fmt.Errorf("partition %d is committed at %d, not past %d", r.Partition, committed.At, r.Offset)
		}
	}
	return nil
}

// mustHaveUndisturbedTasks reads the history in a status topic of Connect.
// Nothing may ever have failed, and no task may have stopped or started since the time.
func (c *cluster) mustHaveUndisturbedTasks(topic string, since time.Time) {
	c.t.Helper()
	records, err := c.read(topic)
	if err != nil {
		c.t.Fatal(err)
	}
	ran := false
	for _, r := range records {
		isTask := bytes.HasPrefix(r.Key, []byte("status-task-"))
		ran = ran || isTask
		disturbed := isTask && r.Timestamp.After(since)
		if disturbed || bytes.Contains(r.Value, []byte(`"FAILED"`)) {
			c.t.Errorf("at %s, %s became %s", r.Timestamp.Format(clock), r.Key, r.Value)
		}
	}
	if !ran {
		c.t.Errorf("%s knows of no task", topic)
	}
}

// connect is a cluster of Kafka Connect.
type connect struct {
	*cluster
	rest []string // each worker's address
}

func startConnect(c *cluster, group string) connect {
	workers := connect{c, freeAddresses(c.t, 2)}
	for i, addr := range workers.rest {
		settings := file(c.t, fmt.Sprintf(workerSettings, c.brokers, group, addr))
		_, err := launch(c.t, c.logs.file(fmt.Sprint("worker-", i+1)), java("org.apache.kafka.connect.cli.ConnectDistributed", settings)...)
		if err != nil {
			c.t.Fatal(err)
		}
	}
	c.must("start the workers", func() error { return workers.settled(group) })
	return workers
}

// settled returns an error until every worker is in the group, and has done what the last rebalance asked of it.
func (w connect) settled(group string) error {
	time.Sleep(askEvery)
	groups, err := w.admin.DescribeGroups(w.t.Context(), group)
	if described := groups[group]; err == nil && (described.State != "Stable" || len(described.Members) != len(w.rest)) {
		return fmt.Errorf("the group is %q with %d members", described.State, len(described.Members))
	}
	for _, addr := range w.rest {
		_, unhealthy := w.request(http.MethodGet, addr+"/health", nil)
		err = cmp.Or(err, unhealthy)
	}
	return err
}

func (w connect) create(name string, settings map[string]string) {
	w.t.Helper()
	w.call(http.MethodPut, "/connectors/"+name+"/config", settings)
}

// call repeats a request that Connect refuses because it is rebalancing.
func (w connect) call(method, path string, body map[string]string) {
	w.t.Helper()
	w.must(method+" "+path, func() error {
		status, err := w.request(method, w.rest[0]+path, body)
		if err != nil && status != http.StatusConflict {
			w.t.Fatalf("%s %s: %v", method, path, err)
		}
		return err
	})
}

func (w connect) request(method, url string, body map[string]string) (status int, err error) {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // Strings always have a JSON form.
	}
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+url, bytes.NewReader(text))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.StatusCode, fmt.Errorf("%s: %s", response.Status, answer)
	}
	return response.StatusCode, err
}
