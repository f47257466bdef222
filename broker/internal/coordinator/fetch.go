package coordinator

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
)

// The versions of OffsetFetch that changed its shape.
const (
	fetchGroupError = 2
	fetchManyGroups = 8
)

type fetched = kmsg.OffsetFetchResponseGroup

func (c *Coordinator) fetchOffsets(ctx context.Context, req *kmsg.OffsetFetchRequest) func() kmsg.Response {
	wait := shard.Gather(askedGroups(req), func(asked kmsg.OffsetFetchRequestGroup) func() fetched {
		return c.fetchGroup(ctx, asked, req)
	})
	return func() kmsg.Response { return fetchAnswer(req, wait()) }
}

func askedGroups(req *kmsg.OffsetFetchRequest) []kmsg.OffsetFetchRequestGroup {
	if req.Version < fetchManyGroups {
		return []kmsg.OffsetFetchRequestGroup{onlyGroup(req)}
	}
	return req.Groups
}

func fetchAnswer(req *kmsg.OffsetFetchRequest, groups []fetched) *kmsg.OffsetFetchResponse {
	if req.Version < fetchManyGroups {
		return singleAnswer(groups[0])
	}
	return &kmsg.OffsetFetchResponse{Groups: groups}
}

// fetchGroup waits for the group's own commits that are under way. If they cannot
// be written, it answers from the log: COORDINATOR_NOT_AVAILABLE makes Java 3.8
// throw, and librdkafka never ask again.
func (c *Coordinator) fetchGroup(ctx context.Context, asked kmsg.OffsetFetchRequestGroup, req *kmsg.OffsetFetchRequest) func() fetched {
	wait := shard.Read(ctx, c.shards.Of(asked.Group), func(m *group.Machine) shard.Reading[fetched] {
		if err := m.AdmitFetch(asked); err != nil {
			return shard.Reading[fetched]{Stored: fetchRefusal(asked, req.Version, err)}
		}
		reading := shard.Reading[fetched]{Stored: m.FetchStored(asked), Ahead: !m.OffsetsStored(asked.Group)}
		if reading.Ahead {
			reading.Latest = m.Fetch(asked)
		}
		if req.RequireStable && asked.Topics == nil {
			m.ListPending(&reading.Stored)
			m.ListPending(&reading.Latest)
		}
		if req.RequireStable {
			m.Withhold(&reading.Stored, true)
			m.Withhold(&reading.Latest, false)
		}
		return reading
	})
	return func() fetched {
		answer, err := wait()
		if err == nil {
			return answer
		}
		if err.Code == kerr.CoordinatorNotAvailable.Code { // Too many requests wait for the load.
			err = kerr.CoordinatorLoadInProgress
		}
		return fetchRefusal(asked, req.Version, err)
	}
}

func fetchRefusal(asked kmsg.OffsetFetchRequestGroup, version int16, err *kerr.Error) fetched {
	if version >= fetchGroupError {
		return fetched{Group: asked.Group, ErrorCode: err.Code}
	}
	return group.NoOffsets(asked, err)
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

// singleAnswer puts the answer for one group into the older shape.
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
