package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
)

// leaveBatches is the first version of LeaveGroup with a list of members.
const leaveBatches = 3

// Leave answers a LeaveGroup request.
func (m *Machine) Leave(now time.Time, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	if req.Group == "" {
		resp.ErrorCode = kerr.InvalidGroupID.Code
		return resp
	}
	leaving := req.Members
	if req.Version < leaveBatches {
		leaving = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	g := m.groups[req.Group]
	gone := map[*member]bool{}
	for _, l := range leaving {
		err := kerr.UnknownMemberID
		switch {
		case g == nil:
		case g.consumers != nil:
			err = g.consumers.Dismiss(l.MemberID, fields.Text(l.InstanceID))
		default:
			err = g.resign(l.MemberID, fields.Text(l.InstanceID), gone)
		}
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID:   l.MemberID,
			InstanceID: l.InstanceID,
			ErrorCode:  code(err),
		})
	}
	if req.Version < leaveBatches {
		resp.ErrorCode = resp.Members[0].ErrorCode
		resp.Members = nil
	}
	if g != nil {
		g.leave(now, gone)
		m.schedule(g)
	}
	return resp
}

// resign withdraws an invitation, or adds a member to gone. An operator can name a static member by its instance alone.
func (r *roster) resign(id, instance string, gone map[*member]bool) *kerr.Error {
	if _, ok := r.invited[id]; ok {
		delete(r.invited, id)
		return nil
	}
	if id == "" {
		if mem := r.static(instance); mem != nil {
			id = mem.id
		}
	}
	mem, err := r.identify(id, instance)
	if err == nil {
		gone[mem] = true
	}
	return err
}

// leave removes the members that have resigned.
func (g *group) leave(now time.Time, gone map[*member]bool) {
	if g.consumers != nil {
		g.followConsumers(now)
		return
	}
	evicted := g.evict(func(mem *member) bool { return gone[mem] })
	// An invitation that was withdrawn may have been all that the preparation waited for.
	if evicted || g.phase == preparing {
		g.rebalance(now)
	}
}
