package admin

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// ListConfigResources names what has settings: topics and brokers. Version 0 asks only for clients' metrics, of which there are none.
type ListConfigResources struct{ Cluster }

func (ListConfigResources) Shape() shape.Shape {
	return shape.Struct(shape.Since(1, shape.Values(shape.PerReplica, shape.Int8)))
}

func (h ListConfigResources) AnswerCost(*kmsg.ListConfigResourcesRequest) int {
	return conn.PerDescribed * len(h.Metadata.State().Topics)
}

func (h ListConfigResources) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.ListConfigResourcesRequest,
) *kmsg.ListConfigResourcesResponse {
	state := h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrListConfigResourcesResponse()
	resp.ErrorCode = h.Codes.Code(caller.Need(access.DescribeConfigs, metadata.Whole()))
	if resp.ErrorCode != 0 || req.Version == 0 {
		return resp
	}
	if slices.ContainsFunc(req.ResourceTypes, unknownResourceType) {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return resp
	}
	list := func(kind kmsg.ConfigResourceType, name string) {
		if len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)) {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	req.ResourceTypes = slices.Compact(slices.Sorted(slices.Values(req.ResourceTypes)))
	for _, n := range state.Members() {
		list(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(n.ID)))
	}
	for t := range state.TopicsByName() {
		list(kmsg.ConfigResourceTypeTopic, t.Name)
	}
	return resp
}

func unknownResourceType(kind int8) bool {
	switch kmsg.ConfigResourceType(kind) {
	case kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
		kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig:
		return false
	}
	return true
}

func (ListConfigResources) FirstCode(resp *kmsg.ListConfigResourcesResponse) int16 {
	return resp.ErrorCode
}
