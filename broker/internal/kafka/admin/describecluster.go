package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// Whose addresses DescribeCluster may ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *session) describeCluster(ctx context.Context, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.EndpointType != brokerEndpoints {
		code := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoints {
			code = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = s.status(refuse(code, "ebb's nodes have only broker endpoints"))
		return resp
	}
	state := s.Fresh(ctx)
	resp.ClusterID, resp.ControllerID = state.ID, int32(s.controller(state))
	for _, n := range state.Members() {
		if b := brokerOf(n); n.Up || req.IncludeFencedBrokers {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack, IsFenced: !n.Up})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = s.permitted(clusterOperations, metadata.Whole())
	}
	return resp
}
