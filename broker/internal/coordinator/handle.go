package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// Sender is who a request is from.
type Sender struct {
	group.Client
	// User is empty if the client has not had to log in.
	User string
}

// Handle takes a request of one of the group APIs (keys 8, 9, 11-16, 28, 42, 47, 68 and 69),
// queues it behind those before it, and returns a function that waits for the
// response and must be called at most once. It keeps the request, whose byte slices it replaces by copies.
func (c *Coordinator) Handle(ctx context.Context, from Sender, req kmsg.Request) func() kmsg.Response {
	wait := c.route(ctx, from, req)
	return func() kmsg.Response {
		resp := wait()
		resp.SetVersion(req.GetVersion())
		return resp
	}
}

func (c *Coordinator) route(ctx context.Context, from Sender, req kmsg.Request) func() kmsg.Response {
	refuse := func(err *kerr.Error) kmsg.Response { return Refusal(req, err) }
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		for i, p := range req.Protocols {
			req.Protocols[i] = kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
		}
		wait := shard.Park(ctx, c.shards.Of(req.Group),
			func(m *group.Machine) bool { return m.MayJoinUnstored(req) },
			func(m *group.Machine, now time.Time, t statemachine.Ticket) { m.Join(now, t, from.Client, req) }, refuse)
		return func() kmsg.Response { return withProtocol(wait().(*kmsg.JoinGroupResponse), req.Version) }
	case *kmsg.SyncGroupRequest:
		for i, a := range req.GroupAssignment {
			req.GroupAssignment[i].MemberAssignment = bytes.Clone(a.MemberAssignment)
		}
		return shard.Park(ctx, c.shards.Of(req.Group),
			func(m *group.Machine) bool { return m.MaySyncUnstored(req) },
			func(m *group.Machine, now time.Time, t statemachine.Ticket) { m.Sync(now, t, req) }, refuse)
	case *kmsg.HeartbeatRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AtOnce,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Heartbeat(now, req) }, refuse)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return c.beat(ctx, from, req)
	case *kmsg.ConsumerGroupDescribeRequest:
		return c.describeConsumers(ctx, req)
	case *kmsg.LeaveGroupRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommitOrStall,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Leave(now, req) }, refuse)
	case *kmsg.OffsetCommitRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommit,
			func(m *group.Machine, now time.Time) kmsg.Response { return m.Commit(now, req) }, refuse)
	case *kmsg.TxnOffsetCommitRequest:
		return func() kmsg.Response { return c.commitPending(ctx, req) }
	case *kmsg.OffsetDeleteRequest:
		return shard.Ask(ctx, c.shards.Of(req.Group), shard.AfterCommit,
			func(m *group.Machine, _ time.Time) kmsg.Response { return m.DeleteOffsets(req) }, refuse)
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

func (c *Coordinator) describe(ctx context.Context, req *kmsg.DescribeGroupsRequest) func() kmsg.Response {
	type described = kmsg.DescribeGroupsResponseGroup
	wait := shard.Gather(req.Groups, func(name string) func() described {
		return shard.Ask(ctx, c.shards.Of(name), shard.AfterCommitOrStall,
			func(m *group.Machine, _ time.Time) described { return m.Describe(name, req.Version) },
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
