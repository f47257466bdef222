package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// DescribeCluster may ask for the addresses of either of these.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// DescribeCluster lists the brokers.
type DescribeCluster struct{ Cluster }

func (DescribeCluster) Shape() shape.Shape { return nil }

func (DescribeCluster) AnswerCost(*kmsg.DescribeClusterRequest) int { return 0 }

func (h DescribeCluster) Answer(ctx context.Context, caller access.Caller, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.EndpointType != brokerEndpoints {
		code := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoints {
			code = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(codes.Refuse(code, "ebb's nodes have only broker endpoints"))
		return resp
	}
	state := h.Metadata.Fresh(ctx)
	resp.ClusterID = state.ID
	resp.ControllerID = int32(h.controller(state, caller))
	for _, n := range state.Members() {
		fenced := !state.Advertised(n)
		b, listens := lookup.BrokerOf(n, caller.Listener)
		if !listens || fenced && !req.IncludeFencedBrokers {
			continue
		}
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
			NodeID:   b.ID,
			Host:     b.Host,
			Port:     b.Port,
			Rack:     b.Rack,
			IsFenced: fenced,
		})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = caller.Permitted(access.ClusterOperations, metadata.Whole())
	}
	return resp
}

func (DescribeCluster) FirstCode(resp *kmsg.DescribeClusterResponse) int16 { return resp.ErrorCode }
