package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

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
	options := []kgo.Opt{
		kgo.SeedBrokers(j.brokers...), kgo.ConsumeTopics(j.topic), kgo.ConsumerGroup(j.group),
		kgo.OnPartitionsAssigned(assigned), kgo.AutoCommitCallback(franzCommitted), franzLogger(),
	}
	if j.committed {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if j.kip848 {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(options...)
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

func franzTransact(j job) error {
	ctx := context.Background()
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(j.brokers...), kgo.TransactionalID(j.topic), kgo.DefaultProduceTopic(j.topic),
		kgo.ConsumeTopics(j.topic+"-orders"), kgo.ConsumerGroup(j.group), franzLogger())
	if err != nil {
		return err
	}
	defer session.Close()
	// This ends what a predecessor has left, whose pending offset would keep the consumer waiting.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	done := int64(-1)
	for {
		fetches := session.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return err
		}
		for order := range fetches.RecordsAll() {
			if order.Offset <= done {
				continue // After an abort the session reads the order again.
			}
			if err := franzCarryOut(ctx, j, session, order); err != nil {
				return err
			}
			done = order.Offset
		}
	}
}

// franzCarryOut gives the offset only to a commit, since the session sends it when the transaction ends.
func franzCarryOut(ctx context.Context, j job, session *kgo.GroupTransactSession, order *kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	var records []*kgo.Record
	for word := range strings.FieldsSeq(string(order.Value)) {
		records = append(records, kgo.KeyStringRecord(word, word))
	}
	if err := session.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	commit := j.commits(order.Offset)
	committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
	switch {
	case err != nil:
		return err
	case committed:
		fmt.Println("committed", order.Offset)
	case commit:
		return fmt.Errorf("the session has aborted order %d", order.Offset)
	}
	return nil
}
