package groups

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/metadata"
)

// This file words the changes to groups' offsets for the audit trail.

// Changes leaves out the commits of a group's members, which are its traffic.
func (OffsetCommit) Changes(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) (changes conn.Changes) {
	if req.Generation >= 0 {
		return nil
	}
	// The response begins with the topics that are left in the request, in their order.
	var outcomes conn.ByOutcome
	for i, t := range req.Topics {
		for j, p := range t.Partitions {
			outcomes.Add(fmt.Sprintf("%s/%d=%d", t.Topic, p.Partition, p.Offset), resp.Topics[i].Partitions[j].ErrorCode)
		}
	}
	changes.AddEach(audit.Event{Kind: metadata.EntryCommit, Action: "set offsets", Subject: req.Group}, outcomes)
	return changes
}

func (OffsetDelete) Changes(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) (changes conn.Changes) {
	e := audit.Event{Action: "delete offsets", Subject: req.Group}
	if resp.ErrorCode != 0 {
		changes.Add(e, resp.ErrorCode, nil)
		return changes
	}
	var outcomes conn.ByOutcome
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			outcomes.Add(fmt.Sprintf("%s/%d", t.Topic, p.Partition), p.ErrorCode)
		}
	}
	changes.AddEach(e, outcomes)
	return changes
}

func (DeleteGroups) Changes(_ *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) (changes conn.Changes) {
	for _, result := range resp.Groups {
		changes.Add(audit.Event{Action: "delete group", Subject: result.Group}, result.ErrorCode, nil)
	}
	return changes
}
