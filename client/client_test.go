package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client"
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// fill makes a topic of two partitions, each with the offsets 0 to 4, whose
// timestamps are as many seconds after 1970 plus one.
func fill(t *testing.T, c *client.Client, topic string) {
	t.Helper()
	if err := c.CreateTopic(t.Context(), topic, client.TopicOptions{Partitions: 2, Config: map[string]string{"retention.ms": "-1"}}); err != nil {
		t.Fatal(err)
	}
	producer := must(c.NewProducer(t.Context(), topic, client.ProducerOptions{ManualPartitions: true}))(t)
	defer producer.Close()
	var records []client.Record
	for i := range 10 {
		records = append(records, client.Record{Partition: int32(i % 2), Time: time.Unix(int64(i/2+1), 0), Value: []byte("v")})
	}
	for i, r := range must(producer.Produce(t.Context(), records...))(t) {
		if r.Offset != int64(i/2) || r.Partition != int32(i%2) {
			t.Fatalf("record %d was stored at %d/%d", i, r.Partition, r.Offset)
		}
	}
}

// read returns what was consumed, as sorted partition/offset.
func read(t *testing.T, c *client.Client, opts client.ConsumeOptions) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var seen []string
	err := c.Consume(ctx, opts, func(records []client.Record) error {
		for _, r := range records {
			seen = append(seen, fmt.Sprintf("%d/%d", r.Partition, r.Offset))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(seen)
	return fmt.Sprint(seen)
}

func TestAgainstANode(t *testing.T) {
	address, stop := startNode()
	t.Cleanup(stop)
	c := must(client.New(client.Config{Brokers: []string{address}}))(t)
	t.Cleanup(c.Close)
	end := new(client.End())

	t.Run("positions", func(t *testing.T) {
		t.Parallel()
		fill(t, c, "positions")
		for want, opts := range map[string]client.ConsumeOptions{
			"[0/3 0/4 1/3 1/4]":     {From: client.BeforeEnd(2), Until: end},
			"[1/0 1/1 1/2 1/3 1/4]": {From: client.BeforeEnd(99), Until: end, Partitions: []int32{1}},
			"[0/1 0/2 1/1 1/2]":     {From: client.AtTime(time.Unix(2, 0)), Until: new(client.AtOffset(3))},
			"[0/2 0/3]":             {From: client.AtOffset(2), Limit: 2, Partitions: []int32{0}},
			"[0/4 1/4]":             {From: client.BeforeEnd(1), Limit: 2},
			"[]":                    {From: client.AtOffset(99), Until: end},
		} {
			opts.Topics = []string{"positions"}
			if got := read(t, c, opts); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})

	t.Run("a failed handler commits nothing", func(t *testing.T) {
		t.Parallel()
		fill(t, c, "failing")
		opts := client.ConsumeOptions{Topics: []string{"failing"}, Group: "failing", From: client.BeforeEnd(1), Until: end}
		broken := errors.New("broken")
		if err := c.Consume(t.Context(), opts, func([]client.Record) error { return broken }); !errors.Is(err, broken) {
			t.Fatal(err)
		}
		if got := read(t, c, opts); got != "[0/4 1/4]" {
			t.Errorf("read %s again", got)
		}
		if got := read(t, c, opts); got != "[]" {
			t.Errorf("read %s a third time", got)
		}
	})

	t.Run("a read ends though its last records are gone", func(t *testing.T) {
		t.Parallel()
		fill(t, c, "trimmed")
		must(c.SeekGroup(t.Context(), "trimmed", client.SeekOptions{Topics: []string{"trimmed"}, To: client.AtOffset(3)}))(t)
		admin := must(kadm.NewOptClient(kgo.SeedBrokers(address)))(t)
		defer admin.Close()
		var all kadm.Offsets
		all.AddOffset("trimmed", 0, 5, -1)
		if err := must(admin.DeleteRecords(t.Context(), all))(t).Error(); err != nil {
			t.Fatal(err)
		}
		if got := read(t, c, client.ConsumeOptions{Topics: []string{"trimmed"}, Group: "trimmed", Until: end}); got != "[1/3 1/4]" {
			t.Errorf("read %s", got)
		}
	})

	t.Run("kinds of error", func(t *testing.T) {
		t.Parallel()
		fill(t, c, "errors")
		ctx := t.Context()
		producer := must(c.NewProducer(ctx, "errors", client.ProducerOptions{}))(t)
		defer producer.Close()
		_, tooLarge := producer.Produce(ctx, client.Record{Value: make([]byte, 1<<20)})
		_, largest := producer.Produce(ctx, client.Record{Value: make([]byte, 1048588-96)})
		_, noGroup := c.Group(ctx, "absent")
		_, noNode := c.DrainStatus(ctx, 9)
		for i, c := range []struct{ got, want error }{
			{c.CreateTopic(ctx, "errors", client.TopicOptions{}), client.ErrExists},
			{c.CreateTopic(ctx, "a/b", client.TopicOptions{}), client.ErrInvalid},
			{c.SetPartitions(ctx, "absent", 2), client.ErrNotFound},
			{tooLarge, client.ErrInvalid}, {largest, nil}, {noGroup, client.ErrNotFound}, {noNode, client.ErrNotFound},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("case %d: got %v, want %v", i, c.got, c.want)
			}
		}
	})
}
