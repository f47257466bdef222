package groups

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// firstWithManyGroups is the version from which OffsetFetch has another layout, with a list of groups.
	firstWithManyGroups = 8
	// fetchByID is the one from which it gives topics by id.
	fetchByID = 10
)

// OffsetFetch returns committed offsets. It blanks the topics that were named and
// may not be described, and leaves them out where all were asked for.
type OffsetFetch struct {
	Router   *Router
	Metadata *fresh.Metadata
}

func (OffsetFetch) Shape() shape.Shape {
	topics := shape.OrAll(perSurvey, shape.List(shape.PerName, topicBy(fetchByID), shape.Values(shape.PerPartition, shape.Int32)))
	groups := shape.List(shape.PerName, shape.Text, shape.Since(9, shape.Text), shape.Since(9, shape.Int32), topics)
	return shape.Struct(
		shape.Until(firstWithManyGroups-1, shape.Both(shape.Text, topics)),
		shape.Since(firstWithManyGroups, groups),
		shape.Since(7, shape.Int8), // require stable
	)
}

func (h OffsetFetch) Start(ctx context.Context, caller access.Caller, req *kmsg.OffsetFetchRequest) conn.Wait {
	if req.Version >= fetchByID {
		return h.byID(ctx, caller, req)
	}
	dropRepeatedOffsets(req)
	var wait conn.Wait
	if req.Version < firstWithManyGroups {
		wait = h.ofOneGroup(ctx, caller, req)
	} else {
		wait = h.ofGroups(ctx, caller, req)
	}
	return then(wait, h.shiftEpochs)
}

// byID asks by name, in the version before, and puts the ids into the answer.
func (h OffsetFetch) byID(ctx context.Context, caller access.Caller, req *kmsg.OffsetFetchRequest) conn.Wait {
	names := newNamer(h.Metadata, true)
	req.Groups = firsts(req.Groups, map[string]bool{}, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group })
	unknown := map[string][]kmsg.OffsetFetchResponseGroupTopic{}
	for i, g := range req.Groups {
		for j, t := range g.Topics {
			g.Topics[j].Topic = names.name(ctx, "", t.TopicID)
			if g.Topics[j].Topic == "" {
				unknown[g.Group] = append(unknown[g.Group], unknownTopic(t))
			}
		}
		req.Groups[i].Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) bool { return t.Topic == "" })
	}
	req.Version = fetchByID - 1
	return then(h.Start(ctx, caller, req), func(resp *kmsg.OffsetFetchResponse) {
		for i, g := range resp.Groups {
			resp.Groups[i].Topics = withIDs(g.Topics, names.state, h.Metadata.State())
			if g.ErrorCode == 0 {
				resp.Groups[i].Topics = append(resp.Groups[i].Topics, unknown[g.Group]...)
			}
		}
	})
}

func unknownTopic(asked kmsg.OffsetFetchRequestGroupTopic) kmsg.OffsetFetchResponseGroupTopic {
	t := kmsg.OffsetFetchResponseGroupTopic{TopicID: asked.TopicID}
	for _, index := range asked.Partitions {
		t.Partitions = append(t.Partitions, noOffset(index, kerr.UnknownTopicID))
	}
	return t
}

// withIDs goes by the state in which the request was read. An answer about all topics can have newer ones too.
func withIDs(topics []kmsg.OffsetFetchResponseGroupTopic, read, latest *metadata.State) []kmsg.OffsetFetchResponseGroupTopic {
	var known []kmsg.OffsetFetchResponseGroupTopic
	for _, rt := range topics {
		if t := cmp.Or(read.Topic(rt.Topic), latest.Topic(rt.Topic)); t != nil {
			rt.TopicID = t.ID
			known = append(known, rt)
		}
	}
	return known
}

func (OffsetFetch) EncodedSize(resp *kmsg.OffsetFetchResponse) int {
	size := 0
	eachFetchedOffset(resp, func(_ string, _ *int32, text *string) {
		size += framing
		if text != nil {
			size += len(*text)
		}
	})
	return size
}

func (OffsetFetch) FirstCode(resp *kmsg.OffsetFetchResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	code = cmp.Or(code, resp.ErrorCode)
	for _, g := range resp.Groups {
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				code = cmp.Or(code, p.ErrorCode)
			}
		}
		code = cmp.Or(code, g.ErrorCode)
	}
	return code
}

func (h OffsetFetch) ofGroups(ctx context.Context, caller access.Caller, req *kmsg.OffsetFetchRequest) conn.Wait {
	allowed, refused := sift(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool {
		return caller.Passes(access.Describe, access.Group(g.Group))
	})
	req.Groups = allowed
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.OffsetFetchResponse) {
		for i := range resp.Groups {
			topicsWereNamed := req.Groups[i].Topics != nil
			hideTopics(&resp.Groups[i], caller, topicsWereNamed)
		}
		for _, g := range refused {
			resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: kerr.GroupAuthorizationFailed.Code})
		}
	})
}

func hideTopics(g *kmsg.OffsetFetchResponseGroup, caller access.Caller, named bool) {
	// A topic that was not asked for by name is only left out, which is no denial.
	allowed := caller.May
	if named {
		allowed = caller.Passes
	}
	shown, hidden := sift(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
		return allowed(access.Describe, access.Topic(t.Topic))
	})
	g.Topics = shown
	if !named {
		return
	}
	for _, t := range hidden {
		for i, p := range t.Partitions {
			t.Partitions[i] = noOffset(p.Partition, kerr.TopicAuthorizationFailed)
		}
		g.Topics = append(g.Topics, t)
	}
}

func (h OffsetFetch) ofOneGroup(ctx context.Context, caller access.Caller, req *kmsg.OffsetFetchRequest) conn.Wait {
	if !caller.Passes(access.Describe, access.Group(req.Group)) {
		resp := &kmsg.OffsetFetchResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code}
		refuseOffsets(resp, req.Topics, kerr.GroupAuthorizationFailed)
		return conn.AtOnce(resp)
	}
	allowed, refused := sift(req.Topics, func(t kmsg.OffsetFetchRequestTopic) bool {
		return caller.Passes(access.Describe, access.Topic(t.Topic))
	})
	if req.Topics != nil {
		req.Topics = append([]kmsg.OffsetFetchRequestTopic{}, allowed...) // nil would ask for all
	}
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.OffsetFetchResponse) {
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) bool {
			return !caller.May(access.Describe, access.Topic(t.Topic))
		})
		refuseOffsets(resp, refused, kerr.TopicAuthorizationFailed)
	})
}

func refuseOffsets(resp *kmsg.OffsetFetchResponse, topics []kmsg.OffsetFetchRequestTopic, why *kerr.Error) {
	for _, t := range topics {
		rt := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			rt.Partitions = append(rt.Partitions, kmsg.OffsetFetchResponseTopicPartition(noOffset(index, why)))
		}
		resp.Topics = append(resp.Topics, rt)
	}
}

func noOffset(index int32, why *kerr.Error) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{
		Partition:   index,
		Offset:      -1,
		LeaderEpoch: -1,
		Metadata:    new(""),
		ErrorCode:   why.Code,
	}
}

func (h OffsetFetch) shiftEpochs(resp *kmsg.OffsetFetchResponse) {
	state := h.Metadata.State()
	eachFetchedOffset(resp, func(topic string, epoch *int32, _ *string) {
		*epoch = lookup.ShiftOf(state.Topic(topic)).FromCommitted(*epoch)
	})
}

// eachFetchedOffset visits the partitions of both layouts of the response.
func eachFetchedOffset(resp *kmsg.OffsetFetchResponse, visit func(topic string, epoch *int32, text *string)) {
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
