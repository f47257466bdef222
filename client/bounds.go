package client

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// bounds tracks what a read with an end has left to do. Seeing the last offset
// is not enough: compaction or retention may have removed that record, it may
// be aborted, or another member of the group may read it.
type bounds struct {
	client    *Client
	group     string
	isolation Isolation
	// busyAt is when a record before the end last came, or gaps were last looked for.
	busyAt time.Time
	// left has only the partitions whose end is not reached.
	left map[topicPartition]span
}

type span struct{ next, end int64 }

func (c *Client) newBounds(ctx context.Context, opts ConsumeOptions, partitions []topicPartition) (*bounds, error) {
	starts, err := c.resolveStart(ctx, opts.From, opts.Isolation, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.resolve(ctx, *opts.Until, opts.Isolation, partitions)
	if err != nil {
		return nil, err
	}
	if err := c.tellHeldBack(ctx, opts, partitions, ends); err != nil {
		return nil, err
	}
	var committed map[topicPartition]int64
	if opts.Group != "" {
		committed, err = c.committed(ctx, opts.Group)
		if err != nil {
			return nil, err
		}
	}
	b := &bounds{client: c, group: opts.Group, isolation: opts.Isolation, busyAt: time.Now(), left: map[topicPartition]span{}}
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

// tellHeldBack calls opts.HeldBack if an open transaction has brought any of the ends forward.
func (c *Client) tellHeldBack(ctx context.Context, opts ConsumeOptions, partitions []topicPartition, ends map[topicPartition]int64) error {
	if opts.HeldBack == nil || opts.Isolation == ReadUncommitted || opts.Until.countsBack() {
		return nil
	}
	wanted, err := c.resolve(ctx, *opts.Until, ReadUncommitted, partitions)
	if err != nil {
		return err
	}
	// A record that has only come since the ends were listed is not held back.
	stable, err := c.listOffsets(ctx, c.admin.ListCommittedOffsets, partitions)
	if err != nil {
		return err
	}
	held := 0
	for tp, end := range ends {
		if end < wanted[tp] && end == stable[tp] {
			held++
		}
	}
	if held > 0 {
		opts.HeldBack(held)
	}
	return nil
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

// skipGapsIfIdle takes no record that lies past an end for progress, or one busy partition would keep the read from ending.
func (b *bounds) skipGapsIfIdle(ctx context.Context, admitted int) (err error) {
	switch {
	case admitted > 0:
	case time.Since(b.busyAt) < idleCheck:
		return nil
	default:
		err = b.skipGaps(ctx)
	}
	b.busyAt = time.Now()
	return err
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
		p := probe{client: b.client, isolation: b.isolation, topic: topic, partition: tp.partition}
		for left, ok := b.left[tp]; ok; left, ok = b.left[tp] {
			next := p.nextRecord(ctx, left.next)
			if next <= left.next {
				break
			}
			b.advance(tp, next)
		}
	}
	return ctx.Err()
}
