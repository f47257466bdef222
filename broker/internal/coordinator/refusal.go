package coordinator

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
)

// Refusal is the answer to a request about one group that cannot be served.
func Refusal(req kmsg.Request, err *kerr.Error) kmsg.Response {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return withProtocol(group.JoinRefusal(req.MemberID, err), req.Version)
	case *kmsg.SyncGroupRequest:
		return &kmsg.SyncGroupResponse{ErrorCode: memberCode(err)}
	case *kmsg.HeartbeatRequest:
		return &kmsg.HeartbeatResponse{ErrorCode: memberCode(err)}
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: err.Code}
	case *kmsg.LeaveGroupRequest:
		return &kmsg.LeaveGroupResponse{ErrorCode: err.Code}
	case *kmsg.OffsetCommitRequest:
		return group.CommitAnswer(req, func(string, *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error { return err })
	case *kmsg.TxnOffsetCommitRequest:
		return group.PendingAnswer(req, func(string, *kmsg.TxnOffsetCommitRequestTopicPartition) *kerr.Error { return err })
	case *kmsg.OffsetDeleteRequest:
		return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code}
	case *kmsg.OffsetFetchRequest:
		return fetchAnswer(req, []fetched{fetchRefusal(askedGroups(req)[0], req.Version, err)})
	}
	panic(fmt.Sprintf("group: %s has no refusal", kmsg.NameForKey(req.Key())))
}

// withProtocol gives an answer the empty protocol in the versions that have no null one.
func withProtocol(resp *kmsg.JoinGroupResponse, version int16) *kmsg.JoinGroupResponse {
	const firstNullableProtocol = 7
	if resp.Protocol == nil && version < firstNullableProtocol {
		resp.Protocol = new("")
	}
	return resp
}

// memberCode is for SyncGroup and Heartbeat, where Java's consumer throws on COORDINATOR_LOAD_IN_PROGRESS.
// Kafka answers such a heartbeat with success, but a node that cannot load may be cut off and deposed.
func memberCode(err *kerr.Error) int16 {
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return kerr.CoordinatorNotAvailable.Code
	}
	return err.Code
}
