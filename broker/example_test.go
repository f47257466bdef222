package broker_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/broker"
)

// A node in the same process, on a free port, spoken to with a stock Kafka client.
func Example() {
	if err := greet(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: greetings/0 at offset 0: hello
}

func greet(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "ebb-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node, err := broker.Start(ctx, broker.Config{DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer node.Close()

	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics("greetings"))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		return err
	}
	fetches := client.PollRecords(ctx, 1)
	for _, r := range fetches.Records() {
		fmt.Printf("%s/%d at offset %d: %s\n", r.Topic, r.Partition, r.Offset, r.Value)
	}
	return fetches.Err()
}
