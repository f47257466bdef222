package interop

import (
	"slices"
	"sync"
	"testing"
)

// client is a library and the small program in clients/ that drives it.
//
// Each program takes ROLE BROKERS TOPIC GROUP. To "produce", it sends each line
// of its input as a record, and exits with 0 once all are acknowledged. To
// "consume", it prints each value, and "rebalanced" for each rebalance if it can tell.
type client struct {
	name    string
	command func(role, brokers, topic, group string) []string
	// idempotent producers leave each record in the log exactly once.
	idempotent bool
	// steady consumers stay in their group when its coordinator moves. The others rejoin, whatever the broker does.
	steady bool
	// reordersCommits is for librdkafka, which may retry a refused commit after it has sent a newer one.
	reordersCommits bool
}

func program(argv ...string) func(role, brokers, topic, group string) []string {
	return func(role, brokers, topic, group string) []string {
		return append(slices.Clone(argv), role, brokers, topic, group)
	}
}

func kcatCommand(role, brokers, topic, group string) []string {
	// Without -E, kcat exits when it loses a connection.
	if role == "produce" {
		return kcat("-P", "-E", "-b", brokers, "-t", topic, "-X", "enable.idempotence=true", "-X", "sticky.partitioning.linger.ms=0")
	}
	return kcat("-G", group, "-E", "-u", "-b", brokers, "-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=200", topic)
}

func clients() []client {
	python := installed("python/bin/python")
	return []client{
		{name: "java", command: program(java("Client")...), idempotent: true, steady: true},
		{name: "confluent-kafka", command: program(python, "clients/python/confluent.py"), idempotent: true, steady: true, reordersCommits: true},
		{name: "kcat", command: kcatCommand, idempotent: true, steady: true, reordersCommits: true},
		{name: "franz-go", command: program(installed("go-client"), "franz-go"), idempotent: true, steady: true},
		{name: "kafka-python", command: program(python, "clients/python/kafkapython.py"), idempotent: true},
		{name: "kafkajs", command: program("node", installed("node/client.js"))},
		{name: "sarama", command: program(installed("go-client"), "sarama")},
		{name: "kafka-go", command: program(installed("go-client"), "kafka-go")},
	}
}

// TestClients runs an application of each client on one cluster, all at once.
// The node that coordinates their groups is drained and stopped, and then the
// node that took over is killed.
func TestClients(t *testing.T) {
	chosen := slices.DeleteFunc(clients(), func(c client) bool { return !wanted(c.name) })
	if len(chosen) == 0 {
		t.Skip("not asked for")
	}
	const drained = 4
	var apps []*application
	t.Cleanup(func() { // so that the causes are the last words, below the nodes' logs
		for _, app := range apps {
			if app.err != nil {
				t.Logf("%s: %v", app.name, app.err)
			}
		}
	})
	c := newCluster(t, 4)
	for _, client := range chosen {
		apps = append(apps, newApplication(c, client, c.groupOn(drained, client.name)))
	}
	// An application that fails a step sits out the rest, and the others go on.
	step := func(name string, do func(*application) error) {
		var wg sync.WaitGroup
		for _, app := range apps {
			wg.Go(func() { app.step(name, do) })
		}
		wg.Wait()
	}

	step("start", (*application).settle)
	c.drain(drained)
	step("after the drain", (*application).advance)
	step("through the drain", (*application).undisturbed)

	for spared := slices.Clone(apps); len(spared) > 0; {
		victim := c.coordinator(spared[0].group)
		spared = slices.DeleteFunc(spared, func(app *application) bool { return c.coordinator(app.group) == victim })
		c.nodes[victim].kill()
		step("after kill -9", (*application).advance)
		c.revive(victim)
	}
	step("finish", (*application).finish)

	for _, app := range apps {
		t.Run(app.name, app.report)
	}
}
