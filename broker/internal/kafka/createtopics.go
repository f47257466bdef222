package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

func (s *session) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	before := s.fresh(ctx)
	changes := make([]change, len(req.Topics))
	for i, t := range req.Topics {
		changes[i].command.CreateTopic, changes[i].err = creation(t)
		changes[i].err = cmp.Or(s.needToCreate(t.Topic), changes[i].err)
	}
	refuseRepeats(changes, func(i int) string { return req.Topics[i].Topic })
	s.commit(ctx, changes, req.ValidateOnly)

	resp := kmsg.NewPtrCreateTopicsResponse()
	for i, c := range changes {
		rt := kmsg.NewCreateTopicsResponseTopic()
		rt.Topic = req.Topics[i].Topic
		rt.ErrorCode, rt.ErrorMessage = s.status(c.err)
		if c.err == nil {
			after := s.cfg.Metadata.State()
			if req.ValidateOnly {
				after, _, _ = before.Apply(before.Index+1, c.command) // a refusal leaves no topic to describe
			} else {
				rt.TopicID = c.command.CreateTopic.ID
			}
			if t := after.TopicByID(c.command.CreateTopic.ID); t != nil && s.may(opDescribeConfigs, onTopic(t.Name)) {
				describeCreated(&rt, t)
			} else if t != nil {
				rt.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
			}
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

func creation(t kmsg.CreateTopicsRequestTopic) (*cluster.CreateTopic, error) {
	const byDefault = -1
	c := &cluster.CreateTopic{
		Name: t.Topic, ID: ids.NewTopic(), Settings: map[string]string{},
		Partitions: max(t.NumPartitions, 0), Factor: max(int(t.ReplicationFactor), 0),
	}
	switch {
	case len(t.ReplicaAssignment) > 0 && (t.NumPartitions != byDefault || t.ReplicationFactor != byDefault):
		return nil, refuse(kerr.InvalidRequest, "with an assignment, the number of partitions and the replication factor must be -1")
	case t.ReplicationFactor < 1 && t.ReplicationFactor != byDefault:
		return nil, refuse(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	case t.NumPartitions < 1 && t.NumPartitions != byDefault:
		return nil, refuse(kerr.InvalidPartitions, "the number of partitions must be at least 1, or -1 for the default")
	}
	c.Assignment = make([]cluster.Nodes, len(t.ReplicaAssignment))
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(c.Assignment) || c.Assignment[a.Partition] != nil {
			return nil, refuse(kerr.InvalidReplicaAssignment, "assign the partitions from 0 to %d, each once", len(c.Assignment)-1)
		}
		c.Assignment[a.Partition] = nodesOf(a.Replicas)
	}
	for _, config := range t.Configs {
		if config.Value == nil {
			return nil, refuse(kerr.InvalidConfig, "%.100q has no value", config.Name)
		}
		c.Settings[config.Name] = *config.Value
	}
	return c, nil
}

func describeCreated(rt *kmsg.CreateTopicsResponseTopic, t *cluster.Topic) {
	rt.NumPartitions, rt.ReplicationFactor = int32(len(t.Partitions)), int16(t.Partitions[0].Factor())
	for _, c := range topicConfigs(t) {
		rt.Configs = append(rt.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
}
