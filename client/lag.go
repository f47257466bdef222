package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

func (c *Client) describeGroups(ctx context.Context, names []string) ([]Group, error) {
	described, err := c.memberships(ctx, names)
	if err != nil || len(described) == 0 {
		return []Group{}, err
	}
	names = slices.Sorted(maps.Keys(described))
	fetched := c.admin.FetchManyOffsets(ctx, names...)
	var topics []string
	for _, name := range names {
		offsets, reading := fetched[name], &described[name].reading
		if err := errors.Join(offsets.Err, offsets.Fetched.Error()); err != nil {
			return nil, c.kafkaFailure(groupSubject(name), err, "")
		}
		offsets.Fetched.Each(func(o kadm.OffsetResponse) { reading.Commit(o.Topic, o.Partition, o.At) })
		topics = append(topics, reading.Topics()...)
	}
	slices.Sort(topics)
	ranges, err := c.offsetRanges(ctx, slices.Compact(topics))
	if err != nil {
		return nil, err
	}
	var groups []Group
	for _, name := range names {
		groups = append(groups, described[name].withLag(ranges))
	}
	return groups, nil
}

// offsetRanges is Offsets for many topics. It leaves out those that do not exist, or that the user may not see.
func (c *Client) offsetRanges(ctx context.Context, topics []string) (map[string][]OffsetRange, error) {
	ranges := map[string][]OffsetRange{}
	if len(topics) == 0 { // which would ask for all
		return ranges, nil
	}
	details, err := c.admin.ListTopicsWithInternal(uncached(ctx))
	if err != nil {
		return nil, c.kafkaFailure("listing topics", err, "")
	}
	topics = slices.DeleteFunc(topics, func(topic string) bool { return !details.Has(topic) })
	if len(topics) == 0 {
		return ranges, nil
	}
	starts, startErr := c.admin.ListStartOffsets(ctx, topics...)
	ends, endErr := c.admin.ListEndOffsets(ctx, topics...)
	for _, err := range []error{startErr, endErr} {
		// A shard fails for an offline partition, and the others still count.
		if _, partial := errors.AsType[*kadm.ShardErrors](err); err != nil && !partial {
			return nil, c.kafkaFailure("listing offsets", err, "")
		}
	}
	for _, topic := range topics {
		for _, p := range details[topic].Partitions.Sorted() {
			held := OffsetRange{Partition: p.Partition, Start: -1, End: -1}
			start, hasStart := starts.Lookup(topic, p.Partition)
			end, hasEnd := ends.Lookup(topic, p.Partition)
			if hasStart && hasEnd && start.Err == nil && end.Err == nil {
				held.Start, held.End = start.Offset, end.Offset
			}
			ranges[topic] = append(ranges[topic], held)
		}
	}
	return ranges, ctx.Err()
}

func (m *membership) withLag(ranges map[string][]OffsetRange) Group {
	g, reading := m.group, m.reading
	for _, topic := range reading.Topics() {
		for _, held := range ranges[topic] {
			p := GroupPartition{
				Topic: topic, Partition: held.Partition, Committed: reading.Committed(topic, held.Partition), End: held.End, Lag: -1,
				Member: m.readers[topicPartition{topic, held.Partition}],
			}
			if held.End >= 0 {
				p.Lag = reading.Behind(topic, held.Partition, held.Start, held.End)
				g.Lag += p.Lag
			}
			g.Partitions = append(g.Partitions, p)
		}
	}
	return g
}
