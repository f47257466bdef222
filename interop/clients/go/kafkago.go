package main

import (
	"context"
	"fmt"
	"log"

	"github.com/segmentio/kafka-go"
)

func kafkaGoProduce(j job) error {
	writer := &kafka.Writer{Addr: kafka.TCP(j.brokers...), Topic: j.topic, ErrorLogger: log.Default()}
	lines := make(chan string, 1000)
	go func() {
		defer close(lines)
		for j.lines.Scan() {
			lines <- j.lines.Text()
		}
	}()
	// A write waits a second for its batches to fill, so each takes all the lines that have come in.
	for first := range lines {
		batch := []string{first}
		for range len(lines) {
			batch = append(batch, <-lines)
		}
		var messages []kafka.Message
		for _, line := range batch {
			messages = append(messages, kafka.Message{Key: []byte(line), Value: []byte(line)})
		}
		if err := writer.WriteMessages(context.Background(), messages...); err != nil {
			fmt.Println("error:", err, batch)
		}
	}
	return writer.Close()
}

func kafkaGoConsume(j job) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: j.brokers, Topic: j.topic, GroupID: j.group, ErrorLogger: log.Default()})
	defer reader.Close()
	for {
		message, err := reader.ReadMessage(context.Background())
		if err != nil {
			return err
		}
		fmt.Println(string(message.Value))
	}
}
