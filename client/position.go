package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Position is a place in each partition of a topic. One that lies outside a
// partition means its nearer end. The zero value is the start.
type Position struct {
	anchor anchor
	n      int64
}

type anchor int

const (
	atOffset anchor = iota
	beforeEnd
	atTime
)

// Start is the oldest record that is kept.
func Start() Position { return Position{} }

// End is just past the newest record. For a read of committed records it is where the first open transaction begins.
func End() Position { return BeforeEnd(0) }

// AtOffset is the record with the given offset.
func AtOffset(offset int64) Position { return Position{atOffset, max(offset, 0)} }

// BeforeEnd is n records before the end. Offsets at which a read gets no record do not count.
func BeforeEnd(n int64) Position { return Position{beforeEnd, max(n, 0)} }

// AtTime is the first record whose timestamp is t or later.
func AtTime(t time.Time) Position { return Position{atTime, max(t.UnixMilli(), 0)} }

// countsBack reports whether the position can be found only by reading.
func (p Position) countsBack() bool { return p.anchor == beforeEnd && p.n > 0 }

type topicPartition struct {
	topic     string
	partition int32
}

// selectPartitions lists the chosen partitions of each topic, or all of them.
func (c *Client) selectPartitions(ctx context.Context, topics []string, chosen []int32) ([]topicPartition, error) {
	var selected []topicPartition
	for _, name := range topics {
		t, err := c.Topic(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, p := range chosen {
			if p < 0 || int(p) >= len(t.Partitions) {
				return nil, noPartition(name, p, len(t.Partitions))
			}
		}
		for _, p := range t.Partitions {
			if len(chosen) == 0 || slices.Contains(chosen, p.Partition) {
				selected = append(selected, topicPartition{name, p.Partition})
			}
		}
	}
	return selected, nil
}

func noPartition(topic string, partition int32, count int) error {
	return failf(ErrNotFound, "%s has no partition %d: its partitions are 0 to %d", topicSubject(topic), partition, count-1)
}

// resolveStart is resolve for where a read begins. An offset or a time may lie past the first open transaction: the read then
// waits there, and gets no record from before it.
func (c *Client) resolveStart(
	ctx context.Context, p Position, isolation Isolation, partitions []topicPartition,
) (map[topicPartition]int64, error) {
	if p.anchor != beforeEnd {
		isolation = ReadUncommitted
	}
	return c.resolve(ctx, p, isolation, partitions)
}

// resolve finds the offset that p stands for now in each partition.
func (c *Client) resolve(
	ctx context.Context, p Position, isolation Isolation, partitions []topicPartition,
) (map[topicPartition]int64, error) {
	listFirst, listEnds := c.admin.ListStartOffsets, c.admin.ListCommittedOffsets
	if p.anchor == atTime {
		listFirst = func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return c.admin.ListOffsetsAfterMilli(ctx, p.n, topics...)
		}
	}
	if isolation == ReadUncommitted {
		listEnds = c.admin.ListEndOffsets
	}
	offsets, err := c.listOffsets(ctx, listFirst, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.listOffsets(ctx, listEnds, partitions)
	if err != nil {
		return nil, err
	}
	spans := map[topicPartition]span{}
	for tp, end := range ends {
		first := offsets[tp]
		if p.anchor == atOffset {
			first = max(first, p.n)
		}
		offsets[tp] = min(first, end)
		spans[tp] = span{offsets[tp], end}
	}
	switch {
	case p.countsBack():
		return c.tails(ctx, isolation, spans, p.n)
	case p.anchor == beforeEnd:
		return ends, nil
	}
	return offsets, nil
}

// listOffsets counts an error only if it concerns a partition that was asked for.
func (c *Client) listOffsets(
	ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), partitions []topicPartition,
) (map[topicPartition]int64, error) {
	var set kadm.TopicsSet
	for _, tp := range partitions {
		set.Add(tp.topic, tp.partition)
	}
	listed, err := list(ctx, set.Topics()...)
	offsets := make(map[topicPartition]int64, len(partitions))
	for _, tp := range partitions {
		o, ok := listed.Lookup(tp.topic, tp.partition)
		if !ok || o.Err != nil {
			return nil, c.kafkaFailure(topicSubject(tp.topic), cmp.Or(o.Err, err, listed.Error(), ErrUnavailable), "")
		}
		offsets[tp] = o.Offset
	}
	return offsets, nil
}
