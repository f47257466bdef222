package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

func kafkaGoProduce(j job) error {
	writer := &kafka.Writer{
		Addr: kafka.TCP(j.brokers...), Topic: j.topic, Balancer: &kafka.Hash{},
		RequiredAcks: kafka.RequireAll, BatchTimeout: 10 * time.Millisecond, Async: true,
		MaxAttempts: 30, // it learns of a new leader only from a timer, which can outlast the default
		Completion: func(_ []kafka.Message, err error) {
			if err != nil {
				log.Fatal(err)
			}
		},
	}
	for j.lines.Scan() {
		line := []byte(j.lines.Text())
		// An asynchronous write fails only before it is queued, when the topic's metadata is not to be had.
		for writer.WriteMessages(context.Background(), kafka.Message{Key: line, Value: line}) != nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return writer.Close()
}

func kafkaGoConsume(j job) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: j.brokers, Topic: j.topic, GroupID: j.group, CommitInterval: commitInterval, MaxWait: 500 * time.Millisecond,
	})
	for {
		message, err := reader.FetchMessage(context.Background())
		if err == nil {
			fmt.Println(string(message.Value))
			err = reader.CommitMessages(context.Background(), message)
		}
		if err != nil {
			log.Print(err) // the reader carries on by itself
		}
	}
}
