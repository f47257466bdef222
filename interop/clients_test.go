package interop

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// client is a library and the small program in clients/ that drives it.
//
// A program leaves its library at the defaults. It gives addresses, topic and group, starts
// from the earliest offset, and adds only loggers and callbacks that watch. It repeats nothing that fails.
//
// Each takes ROLE BROKERS TOPIC GROUP. To "produce", it sends each line of its input as a
// record's key and value, and exits with 0 once it knows the outcome of all. To "consume", it
// prints each value, and to "consume-committed" it does so at read_committed. Some can "consume-848", with
// group.protocol=consumer. For "transact", see transactor.
// Lines of these forms are counted, and all others are its log:
//
//	error: REASON VALUE...    a send or a poll failed
//	background error: REASON  the library reported this to a callback or a channel, and goes on by itself
//	disconnected: REASON      the same, but only about a connection, as librdkafka does
//	assigned                  the consumer was given its partitions, which kafka-go does not tell
type client struct {
	name    string
	command func(role, brokers, topic, group string) []string
	// translate, if set, brings a line into those forms.
	translate func(line string) string

	// unspared is what no broker can spare the client in planned work. docs/clients.md says why.
	unspared []kind

	// The rest is what the defaults promise even after a crash.

	// durable producers wait for every in-sync replica, and report each record that fails.
	// sarama and aiokafka wait only for the leader, and kafka-go for nothing. kafkajs can drop records when it retries.
	durable bool
	// idempotent producers leave no record in the log twice.
	idempotent bool
	// commitsFirst is for kafka-go, which commits a record before it delivers it, and withholds it if the answer is lost.
	commitsFirst bool
}

func program(argv ...string) func(role, brokers, topic, group string) []string {
	return func(role, brokers, topic, group string) []string {
		return append(slices.Clone(argv), role, brokers, topic, group)
	}
}

// kcatCommand sets only the form of the input and output: -K finds the key, and -u prints at once.
func kcatCommand(role, brokers, topic, group string) []string {
	if role == "produce" {
		return kcat("-P", "-b", brokers, "-t", topic, "-K:")
	}
	return kcat("-G", group, "-u", "-b", brokers, "-X", "auto.offset.reset=earliest", topic)
}

func translateKcat(line string) string {
	switch {
	case strings.HasPrefix(line, "% Delivery failed"):
		return "error: " + line
	case strings.HasPrefix(line, "% ERROR: Local: Broker transport failure"):
		return "disconnected: " + line
	case strings.HasPrefix(line, "% ERROR") && !strings.HasSuffix(line, "terminating"): // The exit is counted.
		return "background error: " + line
	case strings.HasPrefix(line, "% Group") && strings.Contains(line, "assigned:"):
		return "assigned"
	}
	return line
}

func trialClients() []client {
	python := installed("python/bin/python")
	return []client{
		{name: "java", command: program(java("Client")...), durable: true, idempotent: true},
		{name: "confluent-kafka", command: program(python, "clients/python/confluent.py"), unspared: []kind{disconnected}, durable: true},
		{name: "kcat", command: kcatCommand, translate: translateKcat, unspared: []kind{disconnected}, durable: true},
		{name: "franz-go", command: program(installed("go-client"), "franz-go"), durable: true, idempotent: true},
		{name: "kafka-python", command: program(python, "clients/python/kafkapython.py"), unspared: []kind{disconnected}, durable: true, idempotent: true},
		{name: "aiokafka", command: program(python, "clients/python/aio.py")},
		{name: "kafkajs", command: program("node", installed("node/client.js")), unspared: []kind{rejoined}},
		{name: "sarama", command: program(installed("go-client"), "sarama"), unspared: []kind{disconnected}},
		{name: "kafka-go", command: program(installed("go-client"), "kafka-go"), unspared: []kind{readTwice}, commitsFirst: true},
	}
}

// kip848Clients consume with group.protocol=consumer. franz-go produces for them all, since it costs least.
// In the last one's group, one member stays classic.
func kip848Clients() []client {
	var clients []client
	producer := program(installed("go-client"), "franz-go")
	add := func(name string, c client, roles ...string) {
		library := c.command
		c.name, c.durable, c.idempotent = name, true, true
		c.command = func(role, brokers, topic, group string) []string {
			if role == "produce" {
				return producer(role, brokers, topic, group)
			}
			roles = append(roles[1:], roles[0])
			return library(roles[0], brokers, topic, group)
		}
		clients = append(clients, c)
	}
	for _, c := range named(trialClients(), "java", "confluent-kafka", "franz-go") {
		add(c.name+"-848", c, "consume-848")
	}
	add("confluent-kafka-mixed", named(trialClients(), "confluent-kafka")[0], "consume", "consume-848")
	return clients
}

// transactionalClients are those whose programs can "transact". Java 3.8 is there for the protocol before KIP-890.
func transactionalClients() []client {
	return append(named(trialClients(), "java", "confluent-kafka", "franz-go", "sarama"),
		client{name: "java-3.8", command: program(olderJava("Client")...)},
		client{name: "kafkajs", command: program("node", installed("node/client.js")), translate: translateKafkaJS})
}

// translateKafkaJS counts each send that kafkajs repeats, since only luck then decides whether its transaction is torn.
func translateKafkaJS(line string) string {
	if strings.Contains(line, "[Producer] Failed to send") {
		return "background error: " + line
	}
	return line
}

func named(clients []client, names ...string) []client {
	return slices.DeleteFunc(clients, func(c client) bool { return !slices.Contains(names, c.name) })
}

// chosen returns those of the clients that ONLY names, or all.
func chosen(t *testing.T, clients []client) []client {
	names := strings.Fields(os.Getenv("ONLY"))
	if len(names) == 0 {
		return clients
	}
	for _, name := range names {
		if len(named(slices.Concat(trialClients(), kip848Clients(), transactionalClients()), name)) == 0 {
			t.Fatalf("no client is called %q", name)
		}
	}
	clients = named(clients, names...)
	if len(clients) == 0 {
		t.Skip("ONLY names none of its clients")
	}
	return clients
}
