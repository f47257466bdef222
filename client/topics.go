package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicOptions shape a new topic. A zero field takes the cluster's default.
type TopicOptions struct {
	Partitions int
	Replicas   int
	// Config holds topic settings under Kafka's names, such as "retention.ms".
	Config map[string]string
}

// Topic says where a topic's partitions are.
type Topic struct {
	Name       string      `json:"name"`
	Partitions []Partition `json:"partitions"`
}

// Partition is the placement of one partition.
type Partition struct {
	Partition int32 `json:"partition"`
	// Leader is -1 while the partition is offline.
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
}

// OffsetRange says which offsets a partition holds: from Start up to, but not
// including, End. Both are -1 while the partition is offline.
type OffsetRange struct {
	Partition int32 `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
}

// TopicSetting is one setting of a topic.
type TopicSetting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Set tells a value that was chosen from one that follows the default.
	Set bool `json:"set"`
	// Inherited says that the value is a default which was set for the whole cluster, and not the built-in one.
	Inherited bool `json:"inherited"`
}

// CreateTopic creates a topic, or returns ErrExists.
func (c *Client) CreateTopic(ctx context.Context, name string, opts TopicOptions) error {
	if opts.Partitions < 0 || opts.Partitions > math.MaxInt32 || opts.Replicas < 0 || opts.Replicas > math.MaxInt16 {
		return failf(ErrInvalid, "%s cannot have %d partitions of %d replicas", topicSubject(name), opts.Partitions, opts.Replicas)
	}
	config := make(map[string]*string, len(opts.Config))
	for key, value := range opts.Config {
		config[key] = &value
	}
	resp, err := c.admin.CreateTopic(ctx, int32(cmp.Or(opts.Partitions, -1)), int16(cmp.Or(opts.Replicas, -1)), config, name)
	return c.kafkaFailure(topicSubject(name), err, resp.ErrMessage)
}

// DeleteTopic deletes a topic and its records.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	resp, err := c.admin.DeleteTopic(ctx, name)
	return c.kafkaFailure(topicSubject(name), err, resp.ErrMessage)
}

// Topics lists the topics by name, without the internal ones.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	details, err := c.admin.ListTopics(uncached(ctx))
	if err != nil {
		return nil, c.kafkaFailure("listing topics", err, "")
	}
	topics := make([]Topic, 0, len(details))
	for _, d := range details.Sorted() {
		topics = append(topics, newTopic(d))
	}
	return topics, nil
}

// Topic describes one topic, or returns ErrNotFound.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	detail, err := c.topicDetail(ctx, name)
	return newTopic(detail), err
}

func (c *Client) topicDetail(ctx context.Context, name string) (kadm.TopicDetail, error) {
	details, err := c.admin.ListTopicsWithInternal(uncached(ctx), name)
	return details[name], c.kafkaFailure(topicSubject(name), cmp.Or(err, details[name].Err), "")
}

// uncached makes kadm ask the cluster, which it otherwise does only when its
// copy of the metadata has aged.
func uncached(ctx context.Context) context.Context { return kadm.WithAuthorizedOps(ctx) }

func newTopic(d kadm.TopicDetail) Topic {
	t := Topic{Name: d.Topic, Partitions: []Partition{}}
	for _, p := range d.Partitions.Sorted() {
		t.Partitions = append(t.Partitions, Partition{
			Partition: p.Partition, Leader: p.Leader,
			Replicas: append([]int32{}, p.Replicas...), InSync: append([]int32{}, p.ISR...),
		})
	}
	return t
}

// Offsets lists the range of each partition of a topic.
func (c *Client) Offsets(ctx context.Context, topic string) ([]OffsetRange, error) {
	t, err := c.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	starts, startErr := c.admin.ListStartOffsets(ctx, topic)
	ends, endErr := c.admin.ListEndOffsets(ctx, topic)
	for _, err := range []error{startErr, endErr} {
		// A shard fails for an offline partition, and the others still count.
		if _, partial := errors.AsType[*kadm.ShardErrors](err); err != nil && !partial {
			return nil, c.kafkaFailure(topicSubject(topic), err, "")
		}
	}
	ranges := make([]OffsetRange, len(t.Partitions))
	for i, p := range t.Partitions {
		ranges[i] = OffsetRange{p.Partition, -1, -1}
		start, hasStart := starts.Lookup(topic, p.Partition)
		end, hasEnd := ends.Lookup(topic, p.Partition)
		if hasStart && hasEnd && start.Err == nil && end.Err == nil {
			ranges[i].Start, ranges[i].End = start.Offset, end.Offset
		}
	}
	return ranges, ctx.Err()
}

// SetPartitions raises a topic's number of partitions to count.
func (c *Client) SetPartitions(ctx context.Context, topic string, count int) error {
	return c.growTopics(ctx, c.admin.UpdatePartitions, []string{topic}, count)
}

// TopicSettings lists a topic's settings by key.
func (c *Client) TopicSettings(ctx context.Context, topic string) ([]TopicSetting, error) {
	resps, err := c.admin.DescribeTopicConfigs(ctx, topic)
	resp, missing := resps.On(topic, nil)
	if err := cmp.Or(err, missing, resp.Err); err != nil {
		return nil, c.kafkaFailure(topicSubject(topic), err, resp.ErrMessage)
	}
	settings := make([]TopicSetting, len(resp.Configs))
	for i, config := range resp.Configs {
		settings[i] = TopicSetting{
			Key:       config.Key,
			Value:     config.MaybeValue(),
			Set:       config.Source == kmsg.ConfigSourceDynamicTopicConfig,
			Inherited: config.Source == kmsg.ConfigSourceDynamicDefaultBrokerConfig,
		}
	}
	slices.SortFunc(settings, func(a, b TopicSetting) int { return cmp.Compare(a.Key, b.Key) })
	return settings, nil
}

// SetTopicSettings makes all the changes or none. An empty value returns a
// setting to its default.
func (c *Client) SetTopicSettings(ctx context.Context, topic string, changes map[string]string) error {
	return c.configureTopics(ctx, c.admin.AlterTopicConfigs, []string{topic}, changes)
}
