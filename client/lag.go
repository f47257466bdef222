package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/internal/lag"
)

func (c *Client) describeGroups(ctx context.Context, names []string) ([]Group, error) {
	described, err := c.admin.DescribeGroups(ctx, names...)
	if err != nil {
		return nil, c.kafkaFailure("describing groups", err, "")
	}
	// Dead is Kafka's word for a group that does not exist.
	maps.DeleteFunc(described, func(_ string, d kadm.DescribedGroup) bool { return d.State == "Dead" })
	if len(described) == 0 {
		return []Group{}, nil
	}
	fetched := c.admin.FetchManyOffsets(ctx, described.Names()...)
	readings := map[string]lag.Group{}
	var topics []string
	for _, d := range described.Sorted() {
		offsets := fetched[d.Group]
		if err := errors.Join(d.Err, offsets.Err, offsets.Fetched.Error()); err != nil {
			return nil, c.kafkaFailure(groupSubject(d.Group), err, "")
		}
		readings[d.Group] = newReading(d, offsets.Fetched)
		topics = append(topics, readings[d.Group].Topics()...)
	}
	slices.Sort(topics)
	ranges, err := c.offsetRanges(ctx, slices.Compact(topics))
	if err != nil {
		return nil, err
	}
	var groups []Group
	for _, d := range described.Sorted() {
		groups = append(groups, newGroup(d, readings[d.Group], ranges))
	}
	return groups, nil
}

func newReading(d kadm.DescribedGroup, offsets kadm.OffsetResponses) lag.Group {
	var reading lag.Group
	offsets.Each(func(o kadm.OffsetResponse) { reading.Commit(o.Topic, o.Partition, o.At) })
	if d.State != "Stable" {
		return reading
	}
	subscribed := map[string]bool{}
	for _, m := range d.Members {
		joined, isConsumer := m.Join.AsConsumer()
		if !isConsumer {
			return reading
		}
		for _, topic := range joined.Topics {
			subscribed[topic] = true
		}
	}
	reading.Subscribed = subscribed
	return reading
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

func newGroup(d kadm.DescribedGroup, reading lag.Group, ranges map[string][]OffsetRange) Group {
	g := Group{Name: d.Group, State: d.State, Coordinator: d.Coordinator.NodeID, Members: []GroupMember{}, Partitions: []GroupPartition{}}
	readers := map[topicPartition]string{}
	for _, m := range d.Members {
		g.Members = append(g.Members, GroupMember{m.MemberID, m.ClientID, m.ClientHost})
		if assigned, isConsumer := m.Assigned.AsConsumer(); isConsumer {
			for _, t := range assigned.Topics {
				for _, partition := range t.Partitions {
					readers[topicPartition{t.Topic, partition}] = m.MemberID
				}
			}
		}
	}
	for _, topic := range reading.Topics() {
		for _, held := range ranges[topic] {
			p := GroupPartition{
				Topic: topic, Partition: held.Partition, Committed: reading.Committed(topic, held.Partition), End: held.End, Lag: -1,
				Member: readers[topicPartition{topic, held.Partition}],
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
