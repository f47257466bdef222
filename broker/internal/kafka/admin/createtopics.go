package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *session) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	before := s.Fresh(ctx)
	changes := make([]change, len(req.Topics))
	for i, t := range req.Topics {
		changes[i].command.CreateTopic, changes[i].err = creation(t)
		changes[i].err = cmp.Or(s.needToCreate(t.Topic), changes[i].err)
	}
	refuseRepeats(changes, func(i int) string { return req.Topics[i].Topic })
	s.commit(ctx, changes, req.ValidateOnly)
	if !req.ValidateOnly {
		s.noteRefusals(ctx, req, changes)
	}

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

func creation(t kmsg.CreateTopicsRequestTopic) (*metadata.CreateTopic, error) {
	const byDefault = -1
	c := &metadata.CreateTopic{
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
	c.Assignment = make([]metadata.Nodes, len(t.ReplicaAssignment))
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(c.Assignment) || c.Assignment[a.Partition] != nil {
			return nil, refuse(kerr.InvalidReplicaAssignment, "assign the partitions from 0 to %d, each once", len(c.Assignment)-1)
		}
		c.Assignment[a.Partition] = metadata.NodesOf(a.Replicas)
	}
	for _, config := range t.Configs {
		if config.Value == nil {
			return nil, refuse(kerr.InvalidConfig, "%.100q has no value", config.Name)
		}
		c.Settings[config.Name] = *config.Value
	}
	return c, c.Sift()
}

// maxLogged is how many of one request's refusals the log gives.
const maxLogged = 100

// noteRefusals logs the creations that were refused, and has every node know of
// them before the client does. A tool that copies topics goes on to produce after
// a refusal, and a topic made by that first use would lack its settings.
func (s *session) noteRefusals(ctx context.Context, req *kmsg.CreateTopicsRequest, changes []change) {
	state := s.cfg.Metadata.State()
	noted := state.RefusedNames()
	var names, reasons []string
	var refused []*change
	for i, t := range req.Topics {
		if changes[i].err == nil || state.Topic(t.Topic) != nil {
			continue
		}
		reasons = append(reasons, fmt.Sprintf("%.300s: %.300v", t.Topic, changes[i].err))
		// Whoever may not create a topic may not keep others from it either.
		couldBeCreated := metadata.CheckTopicName(t.Topic) == nil && s.needToCreate(t.Topic) == nil
		if couldBeCreated && !noted[t.Topic] {
			names = append(names, t.Topic)
			refused = append(refused, &changes[i])
		}
	}
	if len(reasons) > 0 {
		s.warn("refused to create a topic", "count", len(reasons), "topics", reasons[:min(len(reasons), maxLogged)],
			"client", s.host, "client_id", s.name())
	}
	if len(names) == 0 {
		return
	}
	if _, err := s.cfg.Metadata.Propose(ctx, metadata.Command{RefuseTopics: &metadata.RefuseTopics{Names: names}}); err != nil {
		for _, c := range refused {
			c.err = refuse(kerr.RequestTimedOut, "%v", errors.Join(c.err, err)) // to clients: ask again
		}
	}
}

func describeCreated(rt *kmsg.CreateTopicsResponseTopic, t *metadata.Topic) {
	rt.NumPartitions, rt.ReplicationFactor = int32(len(t.Partitions)), int16(t.Partitions[0].Factor())
	for _, c := range topicConfigs(t) {
		rt.Configs = append(rt.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
}
