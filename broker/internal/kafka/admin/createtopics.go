package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// maxLogged is how many of one request's refusals the log gives.
const maxLogged = 100

// CreateTopics creates topics, or tries whether it could.
type CreateTopics struct{ Cluster }

func (CreateTopics) Shape() shape.Shape {
	assignment := shape.List(shape.PerPartition, shape.Int32, shape.Replicas())
	settings := shape.List(shape.PerName, shape.Text, shape.Text)
	// A new topic is answered with all its settings.
	topics := shape.List(perDescribedSettings, shape.Text, shape.Int32, shape.Int16, assignment, settings)
	return shape.Struct(topics, shape.Int32, shape.Since(1, shape.Int8))
}

func (h CreateTopics) AnswerCost(req *kmsg.CreateTopicsRequest) int {
	most := int32(h.Metadata.State().Settings.Partitions)
	for _, t := range req.Topics {
		most = max(most, t.NumPartitions)
	}
	return costOfTrial(most)
}

func (h CreateTopics) Answer(ctx context.Context, caller access.Caller, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	before := h.Metadata.Fresh(ctx)
	changes := make([]change, len(req.Topics))
	for i, t := range req.Topics {
		create, invalid := creation(t, before.Level)
		changes[i].command.CreateTopic = create
		changes[i].err = cmp.Or(caller.NeedToCreate(t.Topic), invalid)
	}
	refuseRepeats(changes, func(i int) string { return req.Topics[i].Topic })
	h.commit(ctx, changes, req.ValidateOnly)
	if !req.ValidateOnly {
		h.noteRefusals(ctx, caller, req, changes)
	}

	resp := kmsg.NewPtrCreateTopicsResponse()
	for i, c := range changes {
		rt := kmsg.NewCreateTopicsResponseTopic()
		rt.Topic = req.Topics[i].Topic
		rt.ErrorCode, rt.ErrorMessage = h.Codes.Status(c.err)
		switch {
		case c.err != nil:
		case req.ValidateOnly:
			after, _, _ := before.Apply(before.Index+1, c.command) // a refusal leaves no topic to describe
			describeCreated(&rt, caller, after, c.command.CreateTopic.ID)
		default:
			rt.TopicID = c.command.CreateTopic.ID
			describeCreated(&rt, caller, h.Metadata.State(), rt.TopicID)
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

func (CreateTopics) FirstCode(resp *kmsg.CreateTopicsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.ErrorCode)
	}
	return code
}

func creation(t kmsg.CreateTopicsRequestTopic, level release.Level) (*metadata.CreateTopic, error) {
	const byDefault = -1
	hasNumbers := t.NumPartitions != byDefault || t.ReplicationFactor != byDefault
	switch {
	case len(t.ReplicaAssignment) > 0 && hasNumbers:
		return nil, codes.Refuse(kerr.InvalidRequest, "with an assignment, the number of partitions and the replication factor must be -1")
	case t.ReplicationFactor < 1 && t.ReplicationFactor != byDefault:
		return nil, codes.Refuse(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	case t.NumPartitions < 1 && t.NumPartitions != byDefault:
		return nil, codes.Refuse(kerr.InvalidPartitions, "the number of partitions must be at least 1, or -1 for the default")
	}
	c := &metadata.CreateTopic{
		Name:       t.Topic,
		ID:         ids.NewTopic(),
		Settings:   map[string]string{},
		Partitions: max(t.NumPartitions, 0),
		Factor:     max(int(t.ReplicationFactor), 0),
		Assignment: make([]metadata.Nodes, len(t.ReplicaAssignment)),
	}
	for _, a := range t.ReplicaAssignment {
		inRange := a.Partition >= 0 && int(a.Partition) < len(c.Assignment)
		if !inRange || c.Assignment[a.Partition] != nil {
			return nil, codes.Refuse(kerr.InvalidReplicaAssignment, "assign the partitions from 0 to %d, each once", len(c.Assignment)-1)
		}
		c.Assignment[a.Partition] = metadata.NodesOf(a.Replicas)
	}
	for _, config := range t.Configs {
		if config.Value == nil {
			return nil, codes.Refuse(kerr.InvalidConfig, "%.100q has no value", config.Name)
		}
		c.Settings[config.Name] = *config.Value
	}
	return c, c.Sift(level)
}

// noteRefusals logs the creations that were refused, and has every node know of
// them before the client does. A tool that copies topics goes on to produce after
// a refusal, and a topic made by that first use would lack its settings.
func (h CreateTopics) noteRefusals(ctx context.Context, caller access.Caller, req *kmsg.CreateTopicsRequest, changes []change) {
	state := h.Metadata.State()
	noted := state.RefusedNames()
	var names, reasons []string
	var refused []*change
	for i, t := range req.Topics {
		if changes[i].err == nil || state.Topic(t.Topic) != nil {
			continue
		}
		reasons = append(reasons, fmt.Sprintf("%.300s: %.300v", t.Topic, changes[i].err))
		// Whoever may not create a topic may not keep others from it either.
		couldBeCreated := metadata.CheckTopicName(t.Topic) == nil && caller.MayCreate(t.Topic)
		if couldBeCreated && !noted[t.Topic] {
			names = append(names, t.Topic)
			refused = append(refused, &changes[i])
		}
	}
	if len(reasons) > 0 {
		h.Codes.Warn("refused to create a topic", "count", len(reasons), "topics", reasons[:min(len(reasons), maxLogged)],
			"client", caller.Host, "client_id", caller.ClientID)
	}
	if len(names) == 0 || !state.Level.Has(release.RefusedTopics) {
		return
	}
	_, err := h.Metadata.Propose(ctx, metadata.Command{RefuseTopics: &metadata.RefuseTopics{Names: names}})
	if err != nil {
		for _, c := range refused {
			c.err = codes.Refuse(kerr.RequestTimedOut, "%v", errors.Join(c.err, err)) // to clients: ask again
		}
	}
}

// describeCreated adds what the caller may learn of a new topic, unless it has gone again.
func describeCreated(rt *kmsg.CreateTopicsResponseTopic, caller access.Caller, state *metadata.State, id ids.Topic) {
	t := state.TopicByID(id)
	if t == nil {
		return
	}
	if !caller.May(access.DescribeConfigs, access.Topic(t.Name)) {
		rt.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	rt.NumPartitions = int32(len(t.Partitions))
	rt.ReplicationFactor = int16(t.Partitions[0].Factor())
	for _, c := range topicConfigs(state, t) {
		rt.Configs = append(rt.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
}
