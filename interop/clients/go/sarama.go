package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/IBM/sarama"
)

func saramaProduce(j job) error {
	sarama.Logger = log.Default()
	producer, err := sarama.NewAsyncProducer(j.brokers, sarama.NewConfig())
	if err != nil {
		return err
	}
	go func() {
		defer producer.AsyncClose()
		for j.lines.Scan() {
			line := sarama.StringEncoder(j.lines.Text())
			producer.Input() <- &sarama.ProducerMessage{Topic: j.topic, Key: line, Value: line}
		}
	}()
	for failed := range producer.Errors() {
		fmt.Println("error:", failed.Err, failed.Msg.Value)
	}
	return nil
}

func saramaConsume(j job) error {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Return.Errors = true // Otherwise the same errors go to the log.
	group, err := sarama.NewConsumerGroup(j.brokers, j.group, config)
	if err != nil {
		return err
	}
	defer group.Close()
	go func() {
		for err := range group.Errors() {
			if errors.Is(err, io.EOF) || errors.Is(err, sarama.ErrNotConnected) {
				fmt.Println("disconnected:", err)
			} else {
				fmt.Println("background error:", err)
			}
		}
	}()
	for { // Each call is one session.
		if err := group.Consume(context.Background(), []string{j.topic}, printer{}); err != nil {
			return err
		}
	}
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error {
	fmt.Println("assigned")
	return nil
}

func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}
