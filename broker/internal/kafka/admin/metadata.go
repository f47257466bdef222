package kafka

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Every operation that there is on a topic and on the cluster, as bit sets.
const (
	topicOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate |
		1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	clusterOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs |
		1<<kmsg.ACLOperationIdempotentWrite
)

// metadata answers from a fresh state, so a client that was just told of a new
// topic, or turned away by an old leader, learns the news from any node.
func (s *session) metadata(ctx context.Context, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	state := s.Fresh(ctx)
	refs := distinctTopics(req)
	var failures map[string]error
	if state.Settings.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
		failures = s.autoCreate(ctx, state, refs)
		state = s.cfg.Metadata.State()
	}

	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = &state.ID, int32(s.controller(state))
	for _, n := range state.Members() {
		if b := brokerOf(n); n.Up {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = s.permitted(clusterOperations, metadata.Whole())
	}
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for t := range state.TopicsByName() {
			if s.may(opDescribe, onTopic(t.Name)) {
				refs = append(refs, named(t.Name))
			}
		}
	}
	for _, ref := range refs {
		rt := kmsg.NewMetadataResponseTopic()
		if t, err := s.topicFor(opDescribe, state, ref); err == nil {
			describeTopic(&rt, state, t)
		} else if ref.byID {
			// Only from version 12 may a name be null.
			if rt.TopicID, rt.ErrorCode = ref.id, s.code(err); req.Version < 12 {
				rt.Topic = new("")
			}
		} else {
			if invalid := metadata.CheckTopicName(ref.name); invalid != nil {
				err = invalid
			} else if failure := failures[ref.name]; failure != nil {
				err = failure
			}
			rt.Topic, rt.ErrorCode = &ref.name, s.code(err)
		}
		if req.IncludeTopicAuthorizedOperations && rt.ErrorCode == 0 {
			rt.AuthorizedOperations = s.permitted(topicOperations, onTopic(*rt.Topic))
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

// distinctTopics drops repeats, which would let a small request demand a huge answer.
func distinctTopics(req *kmsg.MetadataRequest) []topicRef {
	var refs []topicRef
	seen := map[topicRef]bool{}
	for _, t := range req.Topics {
		ref := topicRef{id: t.TopicID, byID: true}
		if t.Topic != nil && ref.id == (ids.Topic{}) {
			ref = named(*t.Topic)
		}
		if !seen[ref] {
			seen[ref], refs = true, append(refs, ref)
		}
	}
	return refs
}

// autoCreate creates the topics that are missing, and returns why it could not.
func (s *session) autoCreate(ctx context.Context, state *metadata.State, refs []topicRef) map[string]error {
	var changes []change
	refusedNames := sync.OnceValue(state.RefusedNames)
	for _, ref := range refs {
		missing := !ref.byID && state.Topic(ref.name) == nil && metadata.CheckTopicName(ref.name) == nil
		if !missing || !s.may(opDescribe, onTopic(ref.name)) {
			continue
		}
		if refusedNames()[ref.name] {
			s.noteTurnedAway(ref.name)
			continue
		}
		create := &metadata.CreateTopic{Name: ref.name, ID: ids.NewTopic()}
		changes = append(changes, change{command: metadata.Command{CreateTopic: create}, err: s.needToCreate(ref.name)})
	}
	if len(changes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	s.commit(ctx, changes, false)
	failures := map[string]error{}
	for _, c := range changes {
		_, denied := errors.AsType[*refusal](c.err)
		if _, refused := errors.AsType[*metadata.Error](c.err); c.err != nil && !refused && !denied {
			c.err = refuse(kerr.LeaderNotAvailable, "%v", c.err) // to clients: it is being created, ask again
		}
		failures[c.command.CreateTopic.Name] = c.err
	}
	return failures
}

func describeTopic(rt *kmsg.MetadataResponseTopic, state *metadata.State, t *metadata.Topic) {
	rt.Topic, rt.TopicID, rt.IsInternal = &t.Name, t.ID, t.Internal()
	rt.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		rp := &rt.Partitions[i]
		rp.Partition, rp.Leader, rp.LeaderEpoch = p.ID.Index, int32(p.Leader), int32(p.Epoch)
		rp.Replicas, rp.ISR = p.Replicas.Int32s(), p.ISR.Int32s()
		for _, n := range p.Replicas {
			if !state.Node(n).Up {
				rp.OfflineReplicas = append(rp.OfflineReplicas, int32(n))
			}
		}
		if p.Leader == ids.NoNode {
			rp.ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
}

// controller names a listed node for admin requests. Any node serves them.
func (srv *Server) controller(state *metadata.State) ids.Node {
	for _, id := range []ids.Node{srv.cfg.Metadata.Leader(), srv.cfg.Node} {
		if n := state.Node(id); n != nil && n.Up {
			return id
		}
	}
	for _, n := range state.Members() {
		if n.Up {
			return n.ID
		}
	}
	return ids.NoNode
}
