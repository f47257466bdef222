package client

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// bounds tracks what a read with an end has left to do. Seeing the last offset
// is not enough: compaction or retention may have removed that record, or
// another member of the group may read it.
type bounds struct {
	client *Client
	group  string
	// left has only the partitions whose end is not reached.
	left map[topicPartition]span
}

type span struct{ next, end int64 }

func (c *Client) newBounds(ctx context.Context, opts ConsumeOptions, partitions []topicPartition) (*bounds, error) {
	starts, err := c.resolve(ctx, opts.From, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.resolve(ctx, *opts.Until, partitions)
	if err != nil {
		return nil, err
	}
	var committed map[topicPartition]int64
	if opts.Group != "" {
		committed, err = c.committed(ctx, opts.Group)
		if err != nil {
			return nil, err
		}
	}
	b := &bounds{client: c, group: opts.Group, left: map[topicPartition]span{}}
	for _, tp := range partitions {
		next, ok := committed[tp]
		if !ok {
			next = starts[tp]
		}
		if next < ends[tp] {
			b.left[tp] = span{next, ends[tp]}
		}
	}
	return b, nil
}

func (b *bounds) reached() bool { return len(b.left) == 0 }

// admit notes a record, and says whether it lies before the end.
func (b *bounds) admit(r *kgo.Record) bool {
	tp := topicPartition{r.Topic, r.Partition}
	left, ok := b.left[tp]
	b.advance(tp, r.Offset+1)
	return ok && r.Offset < left.end
}

func (b *bounds) advance(tp topicPartition, next int64) {
	if left, ok := b.left[tp]; ok && next < left.end {
		b.left[tp] = span{max(next, left.next), left.end}
	} else {
		delete(b.left, tp)
	}
}

// skipGaps advances past offsets that will never arrive. What it cannot find
// out now, as during an election, it finds out at a later call.
func (b *bounds) skipGaps(ctx context.Context) error {
	if b.group != "" {
		committed, _ := b.client.committed(ctx, b.group)
		for tp, next := range committed {
			b.advance(tp, next)
		}
	}
	topics := map[string]kadm.TopicDetail{}
	for tp := range b.left {
		topic, ok := topics[tp.topic]
		if !ok {
			var err error
			topic, err = b.client.topicDetail(ctx, tp.topic)
			if errors.Is(err, ErrNotFound) {
				return err
			}
			topics[tp.topic] = topic
		}
		for left, ok := b.left[tp]; ok; left, ok = b.left[tp] {
			next := b.client.nextRecord(ctx, topic, tp.partition, left.next)
			if next <= left.next {
				break
			}
			b.advance(tp, next)
		}
	}
	return ctx.Err()
}

// nextRecord returns an offset such that no record lies between from and it.
func (c *Client) nextRecord(ctx context.Context, topic kadm.TopicDetail, partition int32, from int64) int64 {
	placed, ok := topic.Partitions[partition]
	if !ok || placed.Leader < 0 {
		return from
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition = partition
	p.FetchOffset = from
	p.PartitionMaxBytes = 1 // That is one batch.
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, c.kafka.Broker(int(placed.Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return from
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, Topic: topic.Topic, Partition: partition},
		&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	switch {
	case errors.Is(fetched.Err, kerr.OffsetOutOfRange):
		tp := topicPartition{topic.Topic, partition}
		starts, _ := c.resolve(ctx, Start(), []topicPartition{tp})
		return max(from, starts[tp])
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset
	}
	return next
}
