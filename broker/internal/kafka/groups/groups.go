package kafka

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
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
	dropRepeats(req)
	if commit, ok := req.(*kmsg.OffsetCommitRequest); ok {
		unshiftCommit(s.cfg.Metadata.State(), commit)
	}
	if r.key == kmsg.ListGroups {
		s.Fresh(ctx) // or the groups of a partition that has just come here would be missing
	}
	return s.guardGroups(req, func(allowed kmsg.Request) awaited {
		return s.cfg.Groups.Handle(ctx, coordinator.Client{ID: s.name(), Host: "/" + s.host}, allowed)
	}), nil
}

// groupOperations is every operation that there is on a group, as a bit set.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

// awaited is a reply that a call waits for.
type awaited func() kmsg.Response

func (awaited) ready() bool { return false }

func (wait awaited) finish(ctx context.Context, h header, out *output) error {
	return answered{wait()}.finish(ctx, h, out)
}
