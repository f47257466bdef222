package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// firstWithListenerError is the version of Metadata that knows LISTENER_NOT_FOUND.
const firstWithListenerError = 6

// Metadata describes brokers and topics. It answers from a fresh state, so a client that was
// just told of a new topic, or turned away by an old leader, learns the news from any node.
type Metadata struct {
	Cluster
	Notices *problem.Notices
}

func (Metadata) Shape() shape.Shape {
	return shape.Struct(
		shape.List(shape.PerName, shape.Since(10, shape.UUID), shape.Text),
		shape.Since(4, shape.Int8),       // allow creation
		shape.Between(8, 10, shape.Int8), // include the cluster's operations
		shape.Since(8, shape.Int8),       // include the topics' operations
	)
}

func (h Metadata) AnswerCost(req *kmsg.MetadataRequest) int {
	if asksForAll(req) {
		return h.costOfAllPartitions()
	}
	state := h.Metadata.State()
	count := 0
	for _, ref := range distinctTopics(req) {
		if t, err := ref.In(state); err == nil {
			count += len(t.Partitions)
		}
	}
	return conn.PerDescribed * count
}

func (h Metadata) Answer(ctx context.Context, caller access.Caller, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	state := h.Metadata.Fresh(ctx)
	refs := distinctTopics(req)
	var failures map[string]error
	allowsCreation := req.AllowAutoTopicCreation || req.Version < 4
	if state.Settings.AutoCreateTopics && allowsCreation {
		failures = h.createOnFirstUse(ctx, caller, state, refs)
		state = h.Metadata.State()
	}

	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID = &state.ID
	resp.ControllerID = int32(h.controller(state, caller))
	for _, n := range state.Members() {
		if b, listens := lookup.BrokerOf(n, caller.Listener); listens && state.Advertised(n) {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: b.Rack})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = caller.Permitted(access.ClusterOperations, metadata.Whole())
	}
	if asksForAll(req) {
		caller = caller.Listing()
		for t := range state.TopicsByName() {
			if caller.May(access.Describe, access.Topic(t.Name)) {
				refs = append(refs, lookup.Named(t.Name))
			}
		}
	}
	for _, ref := range refs {
		rt := kmsg.NewMetadataResponseTopic()
		t, err := caller.TopicFor(access.Describe, state, ref)
		switch {
		case err == nil:
			describeTopic(&rt, state, t, caller.Listener)
			if req.Version < firstWithListenerError {
				hideListenerErrors(rt.Partitions)
			}
		case ref.ByID:
			rt.TopicID = ref.ID
			rt.ErrorCode = h.Codes.Code(err)
			// Only from version 12 may a name be null.
			if req.Version < 12 {
				rt.Topic = new("")
			}
		default:
			rt.Topic = new(ref.Name)
			rt.ErrorCode = h.Codes.Code(whyMissing(ref.Name, failures[ref.Name], err))
		}
		if req.IncludeTopicAuthorizedOperations && rt.ErrorCode == 0 {
			rt.AuthorizedOperations = caller.Permitted(access.TopicOperations, access.Topic(*rt.Topic))
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

func (Metadata) FirstCode(resp *kmsg.MetadataResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.ErrorCode)
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	code = cmp.Or(code, resp.ErrorCode)
	return code
}

func asksForAll(req *kmsg.MetadataRequest) bool {
	// Version 0 has no null list, and says so with an empty one.
	emptyMeansAll := req.Version == 0 && len(req.Topics) == 0
	return req.Topics == nil || emptyMeansAll
}

// distinctTopics drops repeats, which would let a small request demand a huge answer.
func distinctTopics(req *kmsg.MetadataRequest) []lookup.Topic {
	var refs []lookup.Topic
	seen := map[lookup.Topic]bool{}
	for _, t := range req.Topics {
		ref := lookup.Topic{ID: t.TopicID, ByID: true}
		if t.Topic != nil && ref.ID == (ids.Topic{}) {
			ref = lookup.Named(*t.Topic)
		}
		if !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	return refs
}

// whyMissing picks the most telling reason why a topic that was named is not described.
func whyMissing(name string, notCreated, notFound error) error {
	if invalid := metadata.CheckTopicName(name); invalid != nil {
		return invalid
	}
	return cmp.Or(notCreated, notFound)
}

func describeTopic(rt *kmsg.MetadataResponseTopic, state *metadata.State, t *metadata.Topic, listener string) {
	rt.Topic = &t.Name
	rt.TopicID = t.ID
	rt.IsInternal = t.Internal()
	rt.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		rt.Partitions[i] = describePartition(state, t, p, listener)
	}
}

func describePartition(state *metadata.State, t *metadata.Topic, p *metadata.Partition, listener string) kmsg.MetadataResponseTopicPartition {
	rp := kmsg.MetadataResponseTopicPartition{
		Partition:   p.ID.Index,
		Leader:      int32(p.Leader),
		LeaderEpoch: lookup.ShiftOf(t).Shown(p.Epoch),
		Replicas:    p.Replicas.Int32s(),
		ISR:         p.ISR.Int32s(),
	}
	for _, n := range p.Replicas {
		if node := state.Node(n); !node.Up || node.AddressOn(listener) == "" {
			rp.OfflineReplicas = append(rp.OfflineReplicas, int32(n))
		}
	}
	switch {
	case p.Leader == ids.NoNode:
		rp.ErrorCode = kerr.LeaderNotAvailable.Code
	case state.Node(p.Leader).AddressOn(listener) == "":
		rp.Leader = int32(ids.NoNode)
		rp.ErrorCode = kerr.ListenerNotFound.Code
	}
	return rp
}

func hideListenerErrors(partitions []kmsg.MetadataResponseTopicPartition) {
	for i, p := range partitions {
		if p.ErrorCode == kerr.ListenerNotFound.Code {
			partitions[i].ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
}
