package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// The memory that an answer takes, built and encoded, for each thing that it describes.
const (
	perDescribed         = 320
	perDescribedSettings = 12 << 10
)

// answerCost estimates the memory of an answer that grows with the cluster and
// not with the request, so that a few bytes can ask for it.
func answerCost(state *metadata.State, req kmsg.Request) int {
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
			return perDescribed * topicsAndPartitions(state)
		}
		count := 0
		for _, ref := range distinctTopics(req) {
			if t, err := ref.in(state); err == nil {
				count += len(t.Partitions)
			}
		}
		return perDescribed * count
	case *kmsg.DescribeLogDirsRequest, *kmsg.ListPartitionReassignmentsRequest, *kmsg.ElectLeadersRequest:
		return perDescribed * topicsAndPartitions(state)
	case *kmsg.DescribeConfigsRequest:
		return perDescribedSettings * min(len(req.Resources), len(state.Topics)+1)
	case *kmsg.CreateTopicsRequest:
		// Each topic is tried out on a copy of the state, one after another.
		var most int32
		for _, t := range req.Topics {
			most = max(most, t.NumPartitions)
		}
		return perDescribed * int(min(most, metadata.MaxPartitions))
	case *kmsg.CreatePartitionsRequest:
		var most int32
		for _, t := range req.Topics {
			most = max(most, t.Count)
		}
		return perDescribed * int(min(most, metadata.MaxPartitions))
	case *kmsg.DescribeACLsRequest, *kmsg.DeleteACLsRequest:
		return perName * len(state.ACLs)
	case *kmsg.DescribeUserSCRAMCredentialsRequest:
		return perDescribed * len(state.Users)
	}
	return 0
}

func topicsAndPartitions(state *metadata.State) int {
	count := len(state.Topics)
	for _, t := range state.Topics {
		count += len(t.Partitions)
	}
	return count
}

// groupAnswerSize is about the encoded size of a coordinator's answer. Until it
// is encoded, such an answer shares its text and bytes with the groups.
func groupAnswerSize(resp kmsg.Response) int {
	const framing = 32
	size := 0
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		for _, m := range resp.Members {
			size += framing + len(m.MemberID) + len(m.ProtocolMetadata)
		}
	case *kmsg.SyncGroupResponse:
		size = len(resp.MemberAssignment)
	case *kmsg.ListGroupsResponse:
		for _, g := range resp.Groups {
			size += framing + len(g.Group) + len(g.ProtocolType)
		}
	case *kmsg.DescribeGroupsResponse:
		for _, g := range resp.Groups {
			for _, m := range g.Members {
				size += framing + len(m.MemberID) + len(m.ClientID) + len(m.ClientHost) + len(m.ProtocolMetadata) + len(m.MemberAssignment)
			}
		}
	case *kmsg.OffsetFetchResponse:
		eachFetchedOffset(resp, func(_ string, _ *int32, metadata *string) {
			size += framing
			if metadata != nil {
				size += len(*metadata)
			}
		})
	}
	return size
}

// eachFetchedOffset visits the partitions of both layouts of the response.
func eachFetchedOffset(resp *kmsg.OffsetFetchResponse, visit func(topic string, epoch *int32, metadata *string)) {
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			visit(t.Topic, &t.Partitions[i].LeaderEpoch, t.Partitions[i].Metadata)
		}
	}
	for _, g := range resp.Groups {
		for _, t := range g.Topics {
			for i := range t.Partitions {
				visit(t.Topic, &t.Partitions[i].LeaderEpoch, t.Partitions[i].Metadata)
			}
		}
	}
}
