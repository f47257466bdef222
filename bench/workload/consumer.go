package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

// Reads describes a consumer. The zero value reads all partitions from the start.
type Reads struct {
	// Group, if set, names a consumer group of so many Members (default 1).
	Group   string
	Members int
	// Tail starts a consumer without a group at the topic's present end.
	Tail bool
	// Partitions, if set, confines a consumer without a group to the topic's first so many.
	Partitions int
	// Options come last, and so override the rest.
	Options []kgo.Opt
}

// Consumer is a consumer or a group that is reading.
type Consumer struct {
	failures
	// Latency times records from when they were due to when they were read.
	Latency *Latency

	topic    *Topic
	group    *checker.Group
	ctx      context.Context
	cancel   context.CancelFunc
	members  sync.WaitGroup
	read     atomic.Int64
	lastRead atomic.Int64 // on the topic's clock
}

// Consume starts reading. Stop must follow.
func (t *Topic) Consume(ctx context.Context, reads Reads) (*Consumer, error) {
	var start map[int32]int64
	if reads.Tail && reads.Group == "" {
		var err error
		start, err = t.Ends(ctx)
		if err != nil {
			return nil, err
		}
	}
	c := t.newConsumer(ctx, t.checker.NewGroup(start))
	for range max(1, reads.Members) {
		reader := c.group.NewReader()
		options := []kgo.Opt{t.from(start, cmp.Or(reads.Partitions, len(t.acked)))}
		if reads.Group != "" {
			options = t.asMember(reads.Group, reader)
		}
		if err := c.addMember(reader, append(options, reads.Options...)...); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

func (t *Topic) newConsumer(ctx context.Context, group *checker.Group) *Consumer {
	c := &Consumer{Latency: &Latency{born: t.born}, topic: t, group: group}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (t *Topic) from(start map[int32]int64, partitions int) kgo.Opt {
	offsets := map[int32]kgo.Offset{}
	for p := range int32(partitions) {
		offsets[p] = kgo.NewOffset().At(start[p])
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.Name: offsets})
}

func (t *Topic) asMember(group string, reader *checker.Reader) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumeTopics(t.Name),
		kgo.ConsumerGroup(group),
		kgo.AutoCommitInterval(200 * time.Millisecond),
		kgo.HeartbeatInterval(200 * time.Millisecond),
		// The checker must have seen a poll before it hears of a new assignment.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			for _, partition := range assigned[t.Name] {
				reader.Assigned(partition)
			}
		}),
	}
}

func (c *Consumer) addMember(reader *checker.Reader, options ...kgo.Opt) error {
	// A client learns that a partition has moved to a broker only between
	// fetches, so a long wait there would count as the broker's latency.
	client, err := NewClient(c.topic.brokers, append([]kgo.Opt{kgo.FetchMaxWait(500 * time.Millisecond)}, options...)...)
	if err != nil {
		return err
	}
	c.members.Go(func() {
		defer client.CloseAllowingRebalance()
		for c.ctx.Err() == nil {
			c.check(reader, client.PollFetches(c.ctx))
			client.AllowRebalance()
		}
	})
	return nil
}

func (c *Consumer) check(reader *checker.Reader, fetches kgo.Fetches) {
	now := time.Since(c.topic.born)
	fetches.EachError(func(topic string, partition int32, err error) {
		if c.ctx.Err() == nil {
			if topic != "" { // An error of the group names no partition.
				err = fmt.Errorf("reading %s/%d: %w", topic, partition, err)
			}
			c.add(err)
		}
	})
	fetches.EachRecord(func(r *kgo.Record) {
		c.lastRead.Store(int64(now))
		c.read.Add(1)
		if value, intact := reader.Read(checker.Position{Partition: r.Partition, Offset: r.Offset}, r.Value); intact {
			c.Latency.record(value.Due, now)
		}
	})
}

// Read counts the records that have been read so far.
func (c *Consumer) Read() int64 { return c.read.Load() }

// LastRead is when the latest record arrived.
func (c *Consumer) LastRead() time.Time { return c.topic.born.Add(time.Duration(c.lastRead.Load())) }

// CatchUp waits until the consumer has reached the topic's present end.
func (c *Consumer) CatchUp(ctx context.Context) error {
	ends, err := c.topic.Ends(ctx)
	if err != nil {
		return err
	}
	return c.reach(ctx, ends)
}

func (c *Consumer) reach(ctx context.Context, ends map[int32]int64) error {
	return await.Until(ctx, func() error {
		for partition, end := range ends {
			if at := c.group.Reached(partition); at < end {
				return errors.Join(fmt.Errorf("the consumer of %s/%d is at offset %d of %d", c.topic.Name, partition, at, end), c.err())
			}
		}
		return nil
	})
}

// Stop ends the reading, and tells of the errors that reached the consumer.
// What it read wrongly shows in the audit. It may be called again.
func (c *Consumer) Stop() error {
	c.cancel()
	c.members.Wait()
	return c.err()
}
