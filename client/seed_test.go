package client_test

import (
	"testing"

	"github.com/ebb/ebb/client"
)

func TestProducerAndConsumerOutliveTheSeed(t *testing.T) {
	t.Parallel()
	// The first of two nodes is the quorum, and has the topic.
	first := startMember(t)
	direct := must(client.New(client.Config{Brokers: []string{first.Addr()}}))(t)
	defer direct.Close()
	fill(t, direct, "t")
	seed := startMember(t, first.Addr())

	c := must(client.New(client.Config{Brokers: []string{seed.Addr()}}))(t)
	defer c.Close()
	must(c.WaitHealthy(t.Context(), 2, nil))(t)
	if err := seed.Close(); err != nil {
		t.Fatal(err)
	}
	producer := must(c.NewProducer(t.Context(), "t", client.ProducerOptions{ManualPartitions: true}))(t)
	defer producer.Close()
	must(producer.Produce(t.Context(), client.Record{Value: []byte("v")}))(t)
	got := read(t, c, client.ConsumeOptions{Topics: []string{"t"}, Partitions: []int32{0}, From: client.AtOffset(5), Limit: 1})
	if got != "[0/5]" {
		t.Errorf("read %s", got)
	}
}
