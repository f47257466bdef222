package kafka

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/group"
)

// groupRequest passes any of the group APIs to the coordinator.
func (s *session) groupRequest(ctx context.Context, r request) (reply, error) {
	if r.key == kmsg.JoinGroup || r.key == kmsg.SyncGroup {
		r.body = bytes.Clone(r.body) // their byte fields outlive the frame
	}
	req, err := r.decode()
	if err != nil {
		return nil, err
	}
	wait := s.cfg.Groups.Handle(ctx, group.Client{ID: s.name(), Host: "/" + s.host}, req)
	if describe, ok := req.(*kmsg.DescribeGroupsRequest); ok && describe.IncludeAuthorizedOperations {
		return awaited(func() kmsg.Response { return withOperations(wait().(*kmsg.DescribeGroupsResponse)) }), nil
	}
	return awaited(wait), nil
}

// groupOperations is every operation that there is on a group, as a bit set.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

func withOperations(resp *kmsg.DescribeGroupsResponse) *kmsg.DescribeGroupsResponse {
	for i := range resp.Groups {
		if g := &resp.Groups[i]; g.ErrorCode == 0 {
			g.AuthorizedOperations = groupOperations
		}
	}
	return resp
}

// awaited is a reply that a call waits for.
type awaited func() kmsg.Response

func (awaited) ready() bool { return false }

func (wait awaited) finish(_ context.Context, h header, out *output) error { return out.add(h, wait()) }
