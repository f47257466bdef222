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
)

// Handle takes a request of one of the group APIs (keys 8, 9, 11-16, 42 and 47),
// orders it behind those before it, and returns a function that waits for the
// response and must be called at most once. It keeps none of the request's byte slices.
func (c *Coordinator) Handle(ctx context.Context, client Client, req kmsg.Request) func() kmsg.Response {
	wait := c.route(ctx, client, req)
	return func() kmsg.Response {
		resp := wait()
		resp.SetVersion(req.GetVersion())
		return resp
	}
}

func (c *Coordinator) route(ctx context.Context, client Client, req kmsg.Request) func() kmsg.Response {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return c.join(ctx, client, *req)
	case *kmsg.SyncGroupRequest:
		return c.sync(ctx, *req)
	case *kmsg.HeartbeatRequest:
		return ask(ctx, c.shardOf(req.Group), atOnce,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Heartbeat(now, req) },
			func(err *kerr.Error) kmsg.Response { return &kmsg.HeartbeatResponse{ErrorCode: memberCode(err)} })
	case *kmsg.LeaveGroupRequest:
		return ask(ctx, c.shardOf(req.Group), afterCommitOrStall,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Leave(now, req) },
			func(err *kerr.Error) kmsg.Response { return &kmsg.LeaveGroupResponse{ErrorCode: err.Code} })
	case *kmsg.OffsetCommitRequest:
		return ask(ctx, c.shardOf(req.Group), afterCommit,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Commit(now, req) },
			func(err *kerr.Error) kmsg.Response {
				return group.CommitAnswer(req, func(string, *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error { return err })
			})
	case *kmsg.OffsetDeleteRequest:
		return ask(ctx, c.shardOf(req.Group), afterCommit,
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

func (c *Coordinator) join(ctx context.Context, client Client, req kmsg.JoinGroupRequest) func() kmsg.Response {
	req.Protocols = slices.Clone(req.Protocols)
	for i, p := range req.Protocols {
		req.Protocols[i] = kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
	wait := park(ctx, c.shardOf(req.Group),
		func(m *group.Machine) bool { return m.MayJoinUnstored(&req) },
		func(m *group.Machine, now time.Time, t group.Ticket) { m.Join(now, t, client, &req) },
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

func (c *Coordinator) sync(ctx context.Context, req kmsg.SyncGroupRequest) func() kmsg.Response {
	req.GroupAssignment = slices.Clone(req.GroupAssignment)
	for i, a := range req.GroupAssignment {
		req.GroupAssignment[i].MemberAssignment = bytes.Clone(a.MemberAssignment)
	}
	return park(ctx, c.shardOf(req.Group),
		func(*group.Machine) bool { return true },
		func(m *group.Machine, now time.Time, t group.Ticket) { m.Sync(now, t, &req) },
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

// gather starts on every item at once, and returns a function that waits for all their answers.
func gather[Item, Answer any](items []Item, start func(Item) func() Answer) func() []Answer {
	waits := make([]func() Answer, len(items))
	for i, item := range items {
		waits[i] = start(item)
	}
	return func() []Answer {
		answers := make([]Answer, len(waits))
		for i, wait := range waits {
			answers[i] = wait()
		}
		return answers
	}
}

func (c *Coordinator) describe(ctx context.Context, req *kmsg.DescribeGroupsRequest) func() kmsg.Response {
	type described = kmsg.DescribeGroupsResponseGroup
	wait := gather(req.Groups, func(name string) func() described {
		return ask(ctx, c.shardOf(name), afterCommitOrStall,
			func(m *group.Machine, _ time.Time) described { return m.Describe(name) },
			func(err *kerr.Error) described {
				group := kmsg.NewDescribeGroupsResponseGroup()
				group.Group, group.ErrorCode = name, err.Code
				return group
			})
	})
	return func() kmsg.Response { return &kmsg.DescribeGroupsResponse{Groups: wait()} }
}

func (c *Coordinator) delete(ctx context.Context, req *kmsg.DeleteGroupsRequest) func() kmsg.Response {
	type deleted = kmsg.DeleteGroupsResponseGroup
	wait := gather(req.Groups, func(name string) func() deleted {
		return ask(ctx, c.shardOf(name), afterCommit,
			func(m *group.Machine, _ time.Time) deleted { return m.Delete(name) },
			func(err *kerr.Error) deleted { return deleted{Group: name, ErrorCode: err.Code} })
	})
	return func() kmsg.Response { return &kmsg.DeleteGroupsResponse{Groups: wait()} }
}

func (c *Coordinator) list(ctx context.Context, req *kmsg.ListGroupsRequest) func() kmsg.Response {
	type listing = kmsg.ListGroupsResponse
	wait := gather(c.led(), func(s *shard) func() listing {
		return ask(ctx, s, afterCommitOrStall,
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
