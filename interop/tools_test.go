package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tool runs one of Apache Kafka's command-line tools, which its kafka-*.sh scripts only start.
type tool struct {
	t       *testing.T
	class   string
	brokers string
	input   string
}

// prints runs the tool, and wants its output to match each regular expression.
// Several tools exit with 0 whatever happens.
func (k tool) prints(args string, patterns ...string) {
	k.t.Helper()
	argv := java("org.apache.kafka.tools."+k.class, append([]string{"--bootstrap-server", k.brokers}, strings.Fields(args)...)...)
	out := run(k.t, k.input, argv...)
	if regexp.MustCompile(`Error|Exception`).MatchString(out) {
		k.t.Fatalf("%s %s reports a failure:\n%s", k.class, args, out)
	}
	matches(k.t, k.class+" "+args, out, patterns...)
}

func matches(t *testing.T, what, out string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			t.Fatalf("%s does not print %q:\n%s", what, pattern, out)
		}
	}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTools(t *testing.T) {
	only(t, "tools")
	c := newCluster(t, 4)
	for name, test := range map[string]func(*testing.T, *cluster){
		"topics": topicTools, "configs": configTools, "records": recordTools, "placement": placementTools, "perf": perfTools,
		"transactions": transactionTools,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := *c
			own.t = t
			test(t, &own)
		})
	}
}

func (c *cluster) tool(class string) tool { return tool{t: c.t, class: class, brokers: c.brokers} }

func topicTools(t *testing.T, c *cluster) {
	topics := c.tool("TopicCommand")
	topics.prints("--create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=86400000", "Created topic orders")
	topics.prints("--alter --topic orders --partitions 3")
	topics.prints("--describe --topic orders",
		`PartitionCount: 3\s+ReplicationFactor: 3\s+Configs: .*retention.ms=86400000`, `Partition: 2\s+Leader: \d\s+Replicas: \d,\d,\d\s+Isr: \d,\d,\d`)
	topics.prints("--list", "^orders$")
	topics.prints("--delete --topic orders")
	if left, err := c.admin.ListTopics(t.Context()); err != nil || left.Has("orders") {
		t.Fatalf("after the deletion: %v, %v", left.Names(), err)
	}
}

func configTools(_ *testing.T, c *cluster) {
	c.createTopic("settings", 1)
	configs := c.tool("ConfigCommand")
	configs.prints("--alter --topic settings --add-config cleanup.policy=[compact,delete],retention.bytes=1000000", "Completed updating")
	configs.prints("--alter --topic settings --delete-config retention.bytes", "Completed updating")
	configs.prints("--describe --topic settings", `are:\n  cleanup.policy=compact,delete .*\n\z`)
	configs.prints("--describe --topic settings --all", "^  retention.bytes=-1 ")
	configs.prints("--describe --broker 1 --all", "auto.create.topics.enable=true")
}

func recordTools(t *testing.T, c *cluster) {
	c.createTopic("letters", 1)
	producer, consumer := c.tool("ConsoleProducer"), c.tool("consumer.ConsoleConsumer")
	producer.input = "a\nb\nc\nd\n"
	producer.prints("--topic letters")
	consumer.prints("--topic letters --group readers --from-beginning --max-messages 3", `^a\nb\nc\n\z`)

	groups := c.tool("consumer.group.ConsumerGroupCommand")
	groups.prints("--list --state", `^readers\s+Empty`)
	groups.prints("--describe --group readers", `^readers\s+letters\s+0\s+3\s+4\s+1\s`)
	groups.prints("--reset-offsets --group readers --topic letters --shift-by -1 --execute", `letters\s+0\s+2\s`)
	consumer.prints("--topic letters --group readers --max-messages 2", `^c\nd\n\z`)
	groups.prints("--delete-offsets --group readers --topic letters", `letters\s+0\s+Successful`)
	groups.prints("--delete --group readers", "was successful")

	c.tool("DeleteRecordsCommand").prints(
		"--offset-json-file "+file(t, `{"version":1,"partitions":[{"topic":"letters","partition":0,"offset":2}]}`), "low_watermark: 2")
	offsets := c.tool("GetOffsetShell")
	offsets.prints("--topic letters --time earliest", "^letters:0:2$")
	offsets.prints("--topic letters", "^letters:0:4$")
}

func placementTools(t *testing.T, c *cluster) {
	c.tool("TopicCommand").prints("--create --topic placed --replica-assignment 1:2:3", "Created topic placed")
	run(t, "a\nb\n", kcat("-P", "-b", c.brokers, "-t", "placed")...)
	reassign := c.tool("reassign.ReassignPartitionsCommand")
	reassign.prints("--generate --broker-list 2,3,4 --topics-to-move-json-file "+file(t, `{"version":1,"topics":[{"topic":"placed"}]}`),
		`Proposed partition reassignment configuration\n.*"replicas":\[[234],[234],[234]\]`)

	plan := " --reassignment-json-file " + file(t, `{"version":1,"partitions":[{"topic":"placed","partition":0,"replicas":[4,1,2]}]}`)
	reassign.prints("--execute --throttle 10000000"+plan, "Successfully started")
	if err := eventually(func() error {
		topics, err := c.admin.ListTopics(t.Context(), "placed")
		if replicas := fmt.Sprint(topics["placed"].Partitions[0].Replicas); err == nil && replicas != "[4 1 2]" {
			return fmt.Errorf("the replicas are %s", replicas)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	reassign.prints("--verify"+plan, "placed-0 is completed", "Clearing topic-level throttles")
	reassign.prints("--list", "No partition reassignments found")

	c.tool("LeaderElectionCommand").prints("--election-type preferred --topic placed --partition 0",
		"Successfully completed leader election|Valid replica already elected")
	c.tool("TopicCommand").prints("--describe --topic placed", `Leader: 4\s+Replicas: 4,1,2`)
	c.tool("LogDirsCommand").prints("--describe --topic-list placed --broker-list 4", `"partition":"placed-0","size":[1-9]`)
}

func perfTools(_ *testing.T, c *cluster) {
	c.createTopic("perf", 4)
	c.tool("ProducerPerformance").prints("--topic perf --num-records 20000 --record-size 200 --throughput -1", "^20000 records sent.*99th")
	c.tool("ConsumerPerformance").prints("--topic perf --num-records 20000 --timeout 60000", ", 20000, ")
}

func transactionTools(t *testing.T, c *cluster) {
	c.createTopic("accounts", 1)
	run(t, "plain\n", kcat("-P", "-b", c.brokers, "-t", "accounts")...)
	producer, err := c.newClient(kgo.TransactionalID("teller"), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic("accounts"))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	// The old timestamp makes find-hanging suspect the transaction, and ask its coordinator.
	open := &kgo.Record{Value: []byte("open"), Timestamp: time.Now().Add(-time.Hour)}
	if err := producer.ProduceSync(t.Context(), open).FirstErr(); err != nil {
		t.Fatal(err)
	}
	id, epoch, coordinator := open.ProducerID, open.ProducerEpoch, c.transactionCoordinator("teller")

	transactions := c.tool("TransactionsCommand")
	transactions.prints("list", fmt.Sprintf(`^teller\s+%d\s+%d\s+Ongoing`, coordinator, id))
	transactions.prints("describe --transactional-id teller",
		fmt.Sprintf(`^%d\s+teller\s+%d\s+%d\s+Ongoing\s+600000\s+\d{13}\s+\d+\s+accounts-0`, coordinator, id, epoch))
	transactions.prints("describe-producers --topic accounts --partition 0",
		fmt.Sprintf(`^%d\s+%d\s+-1\s+0\s+%d\s+1\s*$`, id, epoch, open.Timestamp.UnixMilli()))
	transactions.prints("find-hanging --topic accounts", `\ATopic\s+Partition\s+ProducerId.*\n\z`)

	run(t, "later\n", kcat("-P", "-b", c.brokers, "-t", "accounts")...)
	transactions.prints("abort --topic accounts --partition 0 --start-offset 1")
	c.tool("consumer.ConsoleConsumer").prints(
		"--topic accounts --partition 0 --offset earliest --isolation-level read_committed --max-messages 2", `\Aplain\nlater\n\z`)
}
