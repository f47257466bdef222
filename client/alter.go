package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/client/api"
)

// AlterTopics changes the settings of topics, then their partitions, and then their replicas. A zero field of opts
// is left alone. It checks every change of every topic first, and makes none if one would be refused.
// The job is that of the replicas, if there is one. It does not wait for it: see WaitReplicas.
func (c *Client) AlterTopics(ctx context.Context, topics []string, opts TopicOptions) (api.Job, error) {
	topics = distinct(topics)
	if job, err := c.checkAlteration(ctx, topics, opts); err != nil {
		return job, err
	}
	if err := c.alterByKafka(ctx, c.admin.AlterTopicConfigs, c.admin.UpdatePartitions, topics, opts); err != nil {
		return api.Job{}, err
	}
	switch {
	case opts.Replicas == 0:
		return api.Job{}, nil
	case len(topics) == 1:
		return c.SetReplicas(ctx, topics[0], opts.Replicas)
	}
	return c.resize(ctx, api.ResizeRequest{Topics: topics, Replicas: opts.Replicas})
}

// CheckAlterTopics returns the refusal that AlterTopics would meet, and changes nothing. See also PreviewTopicSettings.
func (c *Client) CheckAlterTopics(ctx context.Context, topics []string, opts TopicOptions) (api.Job, error) {
	topics = distinct(topics)
	replicas := opts.Replicas
	opts.Replicas = 0
	job, err := c.checkAlteration(ctx, topics, opts)
	if err != nil || replicas == 0 {
		return job, err
	}
	return c.resize(ctx, api.ResizeRequest{Topics: topics, Replicas: replicas, DryRun: true})
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *Client) checkAlteration(ctx context.Context, topics []string, opts TopicOptions) (api.Job, error) {
	if len(topics) == 0 {
		return api.Job{}, failf(ErrInvalid, "name the topics to change")
	}
	if err := c.alterByKafka(ctx, c.admin.ValidateAlterTopicConfigs, c.admin.ValidateUpdatePartitions, topics, opts); err != nil {
		return api.Job{}, err
	}
	// A change of replicas is all or none by itself, and needs a check only if others come before it.
	comesAfterOthers := len(opts.Config) > 0 || opts.Partitions != 0
	if opts.Replicas == 0 || !comesAfterOthers {
		return api.Job{}, nil
	}
	job, err := c.resize(ctx, api.ResizeRequest{Topics: topics, Replicas: opts.Replicas, DryRun: true})
	if errors.Is(err, errOnlyLevel1) && len(topics) == 1 {
		return api.Job{}, nil // Such nodes can make the change, though they cannot check it.
	}
	return job, err
}

func (c *Client) resize(ctx context.Context, r api.ResizeRequest) (api.Job, error) {
	return c.submitJob(ctx, "change of replicas", request{http.MethodPost, "/v1/replication-factor", r})
}

// A configurer and a grower are calls of kadm that make a change, or only check it.
type (
	configurer func(context.Context, []kadm.AlterConfig, ...string) (kadm.AlterConfigsResponses, error)
	grower     func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error)
)

// alterByKafka takes the steps that go by Kafka's protocol: settings, and then partitions.
func (c *Client) alterByKafka(ctx context.Context, configure configurer, grow grower, topics []string, opts TopicOptions) error {
	if len(opts.Config) > 0 {
		if err := c.configureTopics(ctx, configure, topics, opts.Config); err != nil {
			return err
		}
	}
	if opts.Partitions == 0 {
		return nil
	}
	return c.growTopics(ctx, grow, topics, opts.Partitions)
}

func (c *Client) configureTopics(ctx context.Context, configure configurer, topics []string, changes map[string]string) error {
	var alter []kadm.AlterConfig
	for key, value := range changes {
		if value == "" {
			alter = append(alter, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key})
		} else {
			alter = append(alter, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: &value})
		}
	}
	resps, err := configure(ctx, alter, topics...)
	for _, topic := range topics {
		resp, missing := resps.On(topic, nil)
		if err := cmp.Or(err, missing, resp.Err); err != nil {
			return c.kafkaFailure(topicSubject(topic), err, resp.ErrMessage)
		}
	}
	return nil
}

func (c *Client) growTopics(ctx context.Context, grow grower, topics []string, count int) error {
	if count < 1 || count > math.MaxInt32 {
		return failf(ErrInvalid, "%s cannot have %d partitions", topicSubject(topics[0]), count)
	}
	if len(topics) > 1 { // So a change of several topics that has stopped halfway can be repeated.
		topics = slices.DeleteFunc(slices.Clone(topics), func(name string) bool {
			t, err := c.Topic(ctx, name)
			return err == nil && len(t.Partitions) == count
		})
	}
	resps, err := grow(ctx, count, topics...)
	for _, topic := range topics {
		if err := cmp.Or(err, resps[topic].Err); err != nil {
			return c.kafkaFailure(topicSubject(topic), err, resps[topic].ErrMessage)
		}
	}
	return nil
}
