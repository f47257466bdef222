package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// forward gives a request to the coordinator, which knows nothing of users.
type forward func(kmsg.Request) awaited

// then amends a response once it is there.
func then[Resp kmsg.Response](wait awaited, amend func(Resp)) awaited {
	return func() kmsg.Response {
		resp := wait()
		amend(resp.(Resp))
		return resp
	}
}

// sift splits items into those that pass and the rest.
func sift[T any](items []T, passes func(T) bool) (passed, rest []T) {
	for _, item := range items {
		if passes(item) {
			passed = append(passed, item)
		} else {
			rest = append(rest, item)
		}
	}
	return passed, rest
}

// guardGroups forwards what the user may ask of a request, and refuses the rest.
func (s *session) guardGroups(req kmsg.Request, next forward) awaited {
	denied := kerr.GroupAuthorizationFailed.Code
	whole := func(op kmsg.ACLOperation, group string, refusal kmsg.Response) awaited {
		if s.may(op, onGroup(group)) {
			return next(req)
		}
		refusal.SetVersion(req.GetVersion())
		return func() kmsg.Response { return refusal }
	}
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return whole(opRead, req.Group, &kmsg.JoinGroupResponse{ErrorCode: denied, Generation: -1, Protocol: new("")})
	case *kmsg.SyncGroupRequest:
		return whole(opRead, req.Group, &kmsg.SyncGroupResponse{ErrorCode: denied})
	case *kmsg.HeartbeatRequest:
		return whole(opRead, req.Group, &kmsg.HeartbeatResponse{ErrorCode: denied})
	case *kmsg.LeaveGroupRequest:
		return whole(opRead, req.Group, &kmsg.LeaveGroupResponse{ErrorCode: denied})
	case *kmsg.OffsetCommitRequest:
		return s.guardCommit(req, next)
	case *kmsg.OffsetFetchRequest:
		return s.guardOffsetFetch(req, next)
	case *kmsg.OffsetDeleteRequest:
		var refused []kmsg.OffsetDeleteRequestTopic
		req.Topics, refused = sift(req.Topics, func(t kmsg.OffsetDeleteRequestTopic) bool { return s.may(opRead, onTopic(t.Topic)) })
		return then(whole(opDelete, req.Group, &kmsg.OffsetDeleteResponse{ErrorCode: denied}), func(resp *kmsg.OffsetDeleteResponse) {
			for _, t := range refused {
				rt := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
				for _, p := range t.Partitions {
					rt.Partitions = append(rt.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code})
				}
				resp.Topics = append(resp.Topics, rt)
			}
		})
	case *kmsg.DescribeGroupsRequest:
		var refused []string
		req.Groups, refused = sift(req.Groups, func(name string) bool { return s.may(opDescribe, onGroup(name)) })
		return then(next(req), func(resp *kmsg.DescribeGroupsResponse) {
			for i, g := range resp.Groups {
				if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
					resp.Groups[i].AuthorizedOperations = s.permitted(groupOperations, onGroup(g.Group))
				}
			}
			for _, name := range refused {
				g := kmsg.NewDescribeGroupsResponseGroup()
				g.Group, g.ErrorCode = name, denied
				resp.Groups = append(resp.Groups, g)
			}
		})
	case *kmsg.DeleteGroupsRequest:
		var refused []string
		req.Groups, refused = sift(req.Groups, func(name string) bool { return s.may(opDelete, onGroup(name)) })
		return then(next(req), func(resp *kmsg.DeleteGroupsResponse) {
			for _, name := range refused {
				resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: denied})
			}
		})
	case *kmsg.ListGroupsRequest:
		return then(next(req), func(resp *kmsg.ListGroupsResponse) {
			if !s.may(opDescribe, metadata.Whole()) {
				resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !s.may(opDescribe, onGroup(g.Group)) })
			}
		})
	}
	panic("kafka: no ACL guards " + kmsg.NameForKey(req.Key()))
}

func (s *session) guardCommit(req *kmsg.OffsetCommitRequest, next forward) awaited {
	var wait awaited
	code, refused := kerr.GroupAuthorizationFailed, req.Topics
	if s.may(opRead, onGroup(req.Group)) {
		req.Topics, refused = sift(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return s.may(opRead, onTopic(t.Topic)) })
		code, wait = kerr.TopicAuthorizationFailed, next(req)
	} else {
		wait = func() kmsg.Response { return &kmsg.OffsetCommitResponse{Version: req.Version} }
	}
	return then(wait, func(resp *kmsg.OffsetCommitResponse) {
		for _, t := range refused {
			rt := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				rt.Partitions = append(rt.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code.Code})
			}
			resp.Topics = append(resp.Topics, rt)
		}
	})
}

// guardOffsetFetch blanks the topics that were named and may not be described,
// and leaves them out where all were asked for.
func (s *session) guardOffsetFetch(req *kmsg.OffsetFetchRequest, next forward) awaited {
	const firstWithManyGroups = 8
	if req.Version < firstWithManyGroups {
		return s.guardOldOffsetFetch(req, next)
	}
	var refused []kmsg.OffsetFetchRequestGroup
	req.Groups, refused = sift(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool { return s.may(opDescribe, onGroup(g.Group)) })
	return then(next(req), func(resp *kmsg.OffsetFetchResponse) {
		for i := range resp.Groups {
			g := &resp.Groups[i]
			var hidden []kmsg.OffsetFetchResponseGroupTopic
			g.Topics, hidden = sift(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return s.may(opDescribe, onTopic(t.Topic)) })
			if req.Groups[i].Topics == nil {
				continue
			}
			for _, t := range hidden {
				for j, p := range t.Partitions {
					t.Partitions[j] = noOffset(p.Partition, kerr.TopicAuthorizationFailed)
				}
				g.Topics = append(g.Topics, t)
			}
		}
		for _, g := range refused {
			resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: kerr.GroupAuthorizationFailed.Code})
		}
	})
}

func (s *session) guardOldOffsetFetch(req *kmsg.OffsetFetchRequest, next forward) awaited {
	var wait awaited
	code, refused := kerr.GroupAuthorizationFailed, req.Topics
	if s.may(opDescribe, onGroup(req.Group)) {
		if req.Topics != nil {
			req.Topics, refused = sift(req.Topics, func(t kmsg.OffsetFetchRequestTopic) bool { return s.may(opDescribe, onTopic(t.Topic)) })
			req.Topics = append([]kmsg.OffsetFetchRequestTopic{}, req.Topics...) // nil would ask for all
		}
		code, wait = kerr.TopicAuthorizationFailed, next(req)
	} else {
		wait = func() kmsg.Response {
			return &kmsg.OffsetFetchResponse{Version: req.Version, ErrorCode: kerr.GroupAuthorizationFailed.Code}
		}
	}
	return then(wait, func(resp *kmsg.OffsetFetchResponse) {
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return !s.may(opDescribe, onTopic(t.Topic)) })
		for _, t := range refused {
			rt := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				rt.Partitions = append(rt.Partitions, kmsg.OffsetFetchResponseTopicPartition(noOffset(index, code)))
			}
			resp.Topics = append(resp.Topics, rt)
		}
	})
}

func noOffset(index int32, why *kerr.Error) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: why.Code}
}
