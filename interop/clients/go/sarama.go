package main

import (
	"context"
	"fmt"
	"log"

	"github.com/IBM/sarama"
)

func saramaProduce(j job) error {
	config := sarama.NewConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Retry.Max = 100 // the default gives an election 300 ms
	producer, err := sarama.NewAsyncProducer(j.brokers, config)
	if err != nil {
		return err
	}
	for j.lines.Scan() {
		line := sarama.StringEncoder(j.lines.Text())
		select {
		case producer.Input() <- &sarama.ProducerMessage{Topic: j.topic, Key: line, Value: line}:
		case err := <-producer.Errors():
			return err
		}
	}
	return producer.Close()
}

func saramaConsume(j job) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = commitInterval
	group, err := sarama.NewConsumerGroup(j.brokers, j.group, config)
	if err != nil {
		return err
	}
	for { // each call is one generation
		if err := group.Consume(context.Background(), []string{j.topic}, printer{}); err != nil {
			log.Print(err)
		}
	}
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println(string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}
