package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
)

// startNode runs a node in this process, so that the examples need no cluster.
func startNode(join ...string) (address string, stop func()) {
	dir, err := os.MkdirTemp("", "ebb-example")
	if err != nil {
		log.Fatal(err)
	}
	node, err := broker.Start(context.Background(), broker.Config{
		DataDir: dir, Listen: "127.0.0.1:0", Join: join, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	return node.Addr(), func() {
		if err := errors.Join(node.Close(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}

func Example() {
	address, stop := startNode()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Brokers: []string{address}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	producer, err := c.NewProducer(ctx, "greetings", client.ProducerOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer producer.Close()
	if _, err := producer.Produce(ctx, client.Record{Value: []byte("hello")}, client.Record{Value: []byte("world")}); err != nil {
		log.Fatal(err)
	}

	options := client.ConsumeOptions{Topics: []string{"greetings"}, Group: "readers", Until: new(client.End())}
	err = c.Consume(ctx, options, func(records []client.Record) error {
		for _, r := range records {
			fmt.Printf("%d: %s\n", r.Offset, r.Value)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}

	group, err := c.Group(ctx, "readers")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("lag:", group.Lag)
	// Output:
	// 0: hello
	// 1: world
	// lag: 0
}

func ExampleClient_Drain() {
	first, stopFirst := startNode()
	defer stopFirst()
	_, stopSecond := startNode(first)
	defer stopSecond()
	ctx := context.Background()

	c, err := client.New(client.Config{Brokers: []string{first}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if err := c.CreateTopic(ctx, "orders", client.TopicOptions{Partitions: 4, Replicas: 1}); err != nil {
		log.Fatal(err)
	}

	if _, err := c.Drain(ctx, 2, api.JobOptions{Rate: "50MiB/s"}); err != nil {
		log.Fatal(err)
	}
	job, err := c.WaitDrain(ctx, 2, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("safe to stop:", job.SafeToStop)

	job, err = c.Drain(ctx, 1, api.JobOptions{DryRun: true})
	fmt.Println("the last node:", job.State, errors.Is(err, client.ErrRefused))
	// Output:
	// safe to stop: true
	// the last node: refused true
}
