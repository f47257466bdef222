package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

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
	return saramaRead(context.Background(), j, j.topic, printer{})
}

// saramaRead returns the cause when ctx ends.
func saramaRead(ctx context.Context, j job, topic string, handler sarama.ConsumerGroupHandler) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Return.Errors = true // Otherwise the same errors go to the log.
	if j.committed {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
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
	for ctx.Err() == nil { // Each call is one session.
		if err := group.Consume(ctx, []string{topic}, handler); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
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

func saramaTransact(j job) error {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Producer.Transaction.ID = j.topic
	// sarama refuses to start without any one of these.
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer(j.brokers, config)
	if err != nil {
		return err
	}
	j.committed = true // Only then does sarama wait for an offset that is pending.
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	return saramaRead(ctx, j, j.topic+"-orders", transactor{job: j, producer: producer, fail: fail})
}

type transactor struct {
	printer
	job
	producer sarama.SyncProducer
	fail     func(error)
}

func (t transactor) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for order := range claim.Messages() {
		select {
		case <-session.Context().Done():
			return nil // What is left in the channel belongs to the next session.
		default:
		}
		if err := t.carryOut(session, order); err != nil {
			t.fail(err)
			return err
		}
	}
	return nil
}

// carryOut gives the offset to every transaction, but sarama sends it only with a commit.
func (t transactor) carryOut(session sarama.ConsumerGroupSession, order *sarama.ConsumerMessage) error {
	if err := t.producer.BeginTxn(); err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for word := range strings.FieldsSeq(string(order.Value)) {
		messages = append(messages, &sarama.ProducerMessage{Topic: t.topic, Key: sarama.StringEncoder(word), Value: sarama.StringEncoder(word)})
	}
	if err := t.producer.SendMessages(messages); err != nil {
		return err
	}
	member := sarama.NewConsumerGroupMetadataFromSession(session, t.group, nil)
	if err := t.producer.AddMessageToTxnWithGroupMetadata(order, member, nil); err != nil {
		return err
	}
	if !t.commits(order.Offset) {
		return t.producer.AbortTxn()
	}
	if err := t.producer.CommitTxn(); err != nil {
		return err
	}
	fmt.Println("committed", order.Offset)
	return nil
}
