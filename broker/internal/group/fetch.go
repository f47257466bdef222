package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/group/internal/core"
)

// The versions of OffsetFetch that changed its shape.
const (
	fetchGroupError = 2
	fetchManyGroups = 8
)

func (c *Coordinator) fetchOffsets(ctx context.Context, req *kmsg.OffsetFetchRequest) func() kmsg.Response {
	type fetched = kmsg.OffsetFetchResponseGroup
	groups := req.Groups
	if req.Version < fetchManyGroups {
		groups = []kmsg.OffsetFetchRequestGroup{onlyGroup(req)}
	}
	wait := gather(groups, func(group kmsg.OffsetFetchRequestGroup) func() fetched {
		return ask(ctx, c.shardOf(group.Group), afterCommit,
			func(m *core.Machine, _ time.Time) fetched { return m.Fetch(group) },
			func(err *kerr.Error) fetched {
				if req.Version >= fetchGroupError {
					return fetched{Group: group.Group, ErrorCode: err.Code}
				}
				return core.NoOffsets(group, err)
			})
	})
	return func() kmsg.Response {
		if req.Version < fetchManyGroups {
			return singleAnswer(wait()[0])
		}
		return &kmsg.OffsetFetchResponse{Groups: wait()}
	}
}

// onlyGroup puts an older request into the newer shape. Null topics stay null.
func onlyGroup(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	group := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil {
		group.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		group.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	return group
}

func singleAnswer(group kmsg.OffsetFetchResponseGroup) *kmsg.OffsetFetchResponse {
	resp := &kmsg.OffsetFetchResponse{ErrorCode: group.ErrorCode}
	for _, t := range group.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
