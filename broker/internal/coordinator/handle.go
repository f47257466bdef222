package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// Handle takes a request of one of the group APIs (keys 8, 9, 11-16, 42 and 47),
// queues it behind those before it, and returns a function that waits for the
// response and must be called at most once. It keeps none of the request's byte slices.
func (c *Coordinator) Handle(ctx context.Context, client group.Client, req kmsg.Request) func() kmsg.Response {
	wait := c.route(ctx, client, req)
	return func() kmsg.Response {
		resp := wait()
		resp.SetVersion(req.GetVersion())
		return resp
	}
}

func (c *Coordinator) route(ctx context.Context, client group.Client, req kmsg.Request) func() kmsg.Response {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return c.join(ctx, client, *req)
	case *kmsg.SyncGroupRequest:
		return c.sync(ctx, *req)
	case *kmsg.HeartbeatRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AtOnce,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Heartbeat(now, req) },
			func(err *kerr.Error) kmsg.Response { return &kmsg.HeartbeatResponse{ErrorCode: memberCode(err)} })
	case *kmsg.LeaveGroupRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommitOrStall,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Leave(now, req) },
			func(err *kerr.Error) kmsg.Response { return &kmsg.LeaveGroupResponse{ErrorCode: err.Code} })
	case *kmsg.OffsetCommitRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommit,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Commit(now, req) },
			func(err *kerr.Error) kmsg.Response {
				return group.CommitAnswer(req, func(string, *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error { return err })
			})
	case *kmsg.OffsetDeleteRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommit,
			func(m *group.Machine, _ time.Time) kmsg.Response { return m.DeleteOffsets(req) },
			func(err *kerr.Error) kmsg.Response { return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code} })
	case *kmsg.OffsetFetchRequest:
		return c.fetchOffsets(ctx, req)
	case *kmsg.DescribeGroupsRequest:
		return c.describe(ctx, req)
	case *kmsg.DeleteGroupsRequest:
		return c.delete(ctx, req)
	case *kmsg.ListGroupsRequest:
		return c.list(ctx, req)
	}
	panic(fmt.Sprintf("group: %s was routed here", kmsg.NameForKey(req.Key())))
}

// join takes a copy of the request, because the machine keeps its byte slices.
func (c *Coordinator) join(ctx context.Context, client group.Client, req kmsg.JoinGroupRequest) func() kmsg.Response {
	req.Protocols = slices.Clone(req.Protocols)
	for i, p := range req.Protocols {
		req.Protocols[i] = kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
	wait := shard.Park(ctx, c.shards.Of(req.Group),
		func(m *group.Machine) bool { return m.MayJoinUnstored(&req) },
		func(m *group.Machine, now time.Time, t statemachine.Ticket) { m.Join(now, t, client, &req) },
		func(err *kerr.Error) kmsg.Response { return group.JoinRefusal(req.MemberID, err) })
	return func() kmsg.Response {
		const firstNullableProtocol = 7
		resp := wait().(*kmsg.JoinGroupResponse)
		if resp.Protocol == nil && req.Version < firstNullableProtocol {
			resp.Protocol = new("")
		}
		return resp
	}
}

// sync takes a copy of the request, as join does.
func (c *Coordinator) sync(ctx context.Context, req kmsg.SyncGroupRequest) func() kmsg.Response {
	req.GroupAssignment = slices.Clone(req.GroupAssignment)
	for i, a := range req.GroupAssignment {
		req.GroupAssignment[i].MemberAssignment = bytes.Clone(a.MemberAssignment)
	}
	return shard.Park(ctx, c.shards.Of(req.Group),
		func(*group.Machine) bool { return true },
		func(m *group.Machine, now time.Time, t statemachine.Ticket) { m.Sync(now, t, &req) },
		func(err *kerr.Error) kmsg.Response { return &kmsg.SyncGroupResponse{ErrorCode: memberCode(err)} })
}

// memberCode is for SyncGroup and Heartbeat, where Java's consumer throws on COORDINATOR_LOAD_IN_PROGRESS.
// Kafka answers such a heartbeat with success, but a node that cannot load may be cut off and deposed.
func memberCode(err *kerr.Error) int16 {
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return kerr.CoordinatorNotAvailable.Code
	}
	return err.Code
}

func (c *Coordinator) describe(ctx context.Context, req *kmsg.DescribeGroupsRequest) func() kmsg.Response {
	type described = kmsg.DescribeGroupsResponseGroup
	wait := shard.Gather(req.Groups, func(name string) func() described {
		return shard.Ask(ctx, c.shards.Of(name), shard.AfterCommitOrStall,
			func(m *group.Machine, _ time.Time) described { return m.Describe(name) },
			func(err *kerr.Error) described {
				refused := kmsg.NewDescribeGroupsResponseGroup()
				refused.Group = name
				refused.ErrorCode = err.Code
				return refused
			})
	})
	return func() kmsg.Response { return &kmsg.DescribeGroupsResponse{Groups: wait()} }
}

func (c *Coordinator) delete(ctx context.Context, req *kmsg.DeleteGroupsRequest) func() kmsg.Response {
	type deleted = kmsg.DeleteGroupsResponseGroup
	wait := shard.Gather(req.Groups, func(name string) func() deleted {
		return shard.Ask(ctx, c.shards.Of(name), shard.AfterCommit,
			func(m *group.Machine, _ time.Time) deleted { return m.Delete(name) },
			func(err *kerr.Error) deleted { return deleted{Group: name, ErrorCode: err.Code} })
	})
	return func() kmsg.Response { return &kmsg.DeleteGroupsResponse{Groups: wait()} }
}

func (c *Coordinator) list(ctx context.Context, req *kmsg.ListGroupsRequest) func() kmsg.Response {
	type listing = kmsg.ListGroupsResponse
	wait := shard.Gather(c.shards.Led(), func(s *shard.Shard[*group.Machine]) func() listing {
		return shard.Ask(ctx, s, shard.AfterCommitOrStall,
			func(m *group.Machine, _ time.Time) listing { return listing{Groups: m.List(req)} },
			func(*kerr.Error) listing { return listing{ErrorCode: kerr.CoordinatorLoadInProgress.Code} })
	})
	return func() kmsg.Response {
		resp := kmsg.NewPtrListGroupsResponse()
		for _, part := range wait() {
			if part.ErrorCode != 0 {
				return &part
			}
			resp.Groups = append(resp.Groups, part.Groups...)
		}
		slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
		return resp
	}
}
