package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func franzLogger() kgo.Opt { return kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)) }

func franzProduce(j job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.brokers...), kgo.DefaultProduceTopic(j.topic), franzLogger())
	if err != nil {
		return err
	}
	for j.lines.Scan() {
		client.Produce(context.Background(), kgo.KeyStringRecord(j.lines.Text(), j.lines.Text()), func(r *kgo.Record, err error) {
			if err != nil {
				fmt.Println("error:", err, string(r.Value))
			}
		})
	}
	return client.Flush(context.Background())
}

func franzConsume(j job) error {
	assigned := func(context.Context, *kgo.Client, map[string][]int32) { fmt.Println("assigned") }
	client, err := kgo.NewClient(
		kgo.SeedBrokers(j.brokers...), kgo.ConsumeTopics(j.topic), kgo.ConsumerGroup(j.group),
		kgo.OnPartitionsAssigned(assigned), kgo.AutoCommitCallback(franzCommitted), franzLogger())
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachRecord(func(r *kgo.Record) { fmt.Println(string(r.Value)) })
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

// franzCommitted stands in for the default callback, which only logs.
func franzCommitted(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
	if err == nil {
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	if err != nil {
		fmt.Println("background error: commit:", err)
	}
}
