package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// checkNonePending guards a change of a group's offsets, for which the coordinator would drop those that are pending.
func (c *Client) checkNonePending(ctx context.Context, group string) error {
	pending, err := c.pending(ctx, group)
	if len(pending) > 0 {
		return failf(ErrRefused, "%s has offsets pending in a transaction, which this would undo: let that end first; `ebb txn list` shows it",
			groupSubject(group))
	}
	return err
}

// pending names the partitions in which a transaction has an offset of the group.
func (c *Client) pending(ctx context.Context, group string) ([]string, error) {
	return c.pendingAmong(ctx, group, nil)
}

// pendingAmong asks about all partitions if it is given none.
func (c *Client) pendingAmong(ctx context.Context, group string, partitions map[string][]int32) ([]string, error) {
	req := &kmsg.OffsetFetchRequest{Group: group, RequireStable: true}
	for topic, numbers := range partitions {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, c.kafkaFailure(groupSubject(group), err, "")
	}
	var pending []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == kerr.UnstableOffsetCommit.Code {
				pending = append(pending, fmt.Sprintf("%s/%d", t.Topic, p.Partition))
			}
		}
	}
	slices.Sort(pending)
	return pending, c.kafkaFailure(groupSubject(group), kerr.ErrorForCode(resp.ErrorCode), "")
}
