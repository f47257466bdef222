package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// maxPage is the most partitions in one answer, as at Kafka's default.
const maxPage = 2000

// DescribeTopicPartitions describes topics a page at a time, in order of name and index. Unlike Metadata it creates none.
type DescribeTopicPartitions struct{ Cluster }

func (DescribeTopicPartitions) Shape() shape.Shape {
	cursor := shape.Nullable(shape.Struct(shape.Text, shape.Int32))
	return shape.Struct(shape.List(shape.PerName, shape.Text), shape.Int32, cursor)
}

// AnswerCost allows for a topic with each partition.
func (DescribeTopicPartitions) AnswerCost(*kmsg.DescribeTopicPartitionsRequest) int {
	return 2 * maxPage * conn.PerDescribed
}

func (h DescribeTopicPartitions) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.DescribeTopicPartitionsRequest,
) *kmsg.DescribeTopicPartitionsResponse {
	state := h.Metadata.Fresh(ctx)
	from := *cmp.Or(req.Cursor, &kmsg.DescribeTopicPartitionsRequestCursor{})
	if len(req.Topics) == 0 {
		caller = caller.Listing()
	}
	names := namesToDescribe(state, caller, req)
	leavesOutCursor := req.Cursor != nil && len(req.Topics) > 0 && !slices.Contains(names, from.Topic)
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	if from.Partition < 0 || leavesOutCursor {
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, undescribed(t.Topic, kerr.InvalidRequest.Code))
		}
		return resp
	}

	room := min(max(int(req.ResponsePartitionLimit), 1), maxPage)
	start, _ := slices.BinarySearch(names, from.Topic)
	for _, name := range names[start:] {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		t, err := caller.TopicFor(access.Describe, state, lookup.Named(name))
		if err != nil {
			rt := undescribed(name, h.Codes.Code(whyMissing(name, nil, err)))
			if caller.May(access.Describe, access.Topic(name)) {
				rt.AuthorizedOperations = caller.Permitted(access.TopicOperations, access.Topic(name))
			}
			resp.Topics = append(resp.Topics, rt)
			continue
		}
		left := t.Partitions
		if name == from.Topic {
			left = left[min(int(from.Partition), len(left)):]
		}
		page := left[:min(room, len(left))]
		room -= len(page)
		resp.Topics = append(resp.Topics, describePage(state, caller, t, page))
		if len(page) < len(left) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: left[len(page)].ID.Index}
			break
		}
	}
	return resp
}

// namesToDescribe are sorted. A request that names no topic asks for all that its caller may see.
func namesToDescribe(state *metadata.State, caller access.Caller, req *kmsg.DescribeTopicPartitionsRequest) []string {
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if len(names) > 0 {
		slices.Sort(names)
		return slices.Compact(names)
	}
	for t := range state.TopicsByName() {
		if caller.May(access.Describe, access.Topic(t.Name)) {
			names = append(names, t.Name)
		}
	}
	return names
}

func undescribed(name string, code int16) kmsg.DescribeTopicPartitionsResponseTopic {
	rt := kmsg.NewDescribeTopicPartitionsResponseTopic()
	rt.Topic = &name
	rt.ErrorCode = code
	return rt
}

func describePage(
	state *metadata.State, caller access.Caller, t *metadata.Topic, page []*metadata.Partition,
) kmsg.DescribeTopicPartitionsResponseTopic {
	rt := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic:                &t.Name,
		TopicID:              t.ID,
		IsInternal:           t.Internal(),
		AuthorizedOperations: caller.Permitted(access.TopicOperations, access.Topic(t.Name)),
	}
	for _, p := range page {
		shown := describePartition(state, t, p, caller.Listener)
		rt.Partitions = append(rt.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition:              shown.Partition,
			LeaderID:               shown.Leader,
			LeaderEpoch:            shown.LeaderEpoch,
			Replicas:               shown.Replicas,
			ISR:                    shown.ISR,
			OfflineReplicas:        shown.OfflineReplicas,
			EligibleLeaderReplicas: append([]int32{}, p.ELR.Int32s()...), // Null would say that the cluster keeps no such set.
			LastKnownELR:           []int32{},
		})
	}
	return rt
}

func (DescribeTopicPartitions) FirstCode(resp *kmsg.DescribeTopicPartitionsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.ErrorCode)
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}
