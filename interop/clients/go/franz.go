package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

func franzProduce(j job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.brokers...), kgo.DefaultProduceTopic(j.topic))
	if err != nil {
		return err
	}
	for j.lines.Scan() {
		client.Produce(context.Background(), kgo.KeyStringRecord(j.lines.Text(), j.lines.Text()), func(_ *kgo.Record, err error) {
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	return client.Flush(context.Background())
}

func franzConsume(j job) error {
	rebalanced := func(context.Context, *kgo.Client, map[string][]int32) { fmt.Println("rebalanced") }
	client, err := kgo.NewClient(
		kgo.SeedBrokers(j.brokers...), kgo.ConsumeTopics(j.topic), kgo.ConsumerGroup(j.group),
		kgo.AutoCommitInterval(commitInterval), kgo.OnPartitionsAssigned(rebalanced), kgo.OnPartitionsLost(rebalanced),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
	if err != nil {
		return err
	}
	for {
		fetches := client.PollFetches(context.Background())
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { fmt.Println(string(r.Value)) })
	}
}
