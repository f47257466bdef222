package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// leaveBatches is the first version of LeaveGroup with a list of members.
const leaveBatches = 3

// sender finds the group and the member of the present generation that sent a request.
func (m *Machine) sender(name, id string, instance *string, generation int32) (*group, *member, *kerr.Error) {
	g := m.groups[name]
	switch {
	case name == "":
		return nil, nil, kerr.InvalidGroupID
	case g == nil:
		return nil, nil, kerr.UnknownMemberID
	}
	mem, err := g.memberInGeneration(id, instance, generation)
	return g, mem, err
}

// Heartbeat answers a Heartbeat request.
func (m *Machine) Heartbeat(now time.Time, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	g, mem, err := m.sender(req.Group, req.MemberID, req.InstanceID, req.Generation)
	if err == nil {
		mem.heard(now)
		if g.phase == preparing {
			err = kerr.RebalanceInProgress
		}
	}
	return &kmsg.HeartbeatResponse{ErrorCode: code(err)}
}

// Sync takes a SyncGroup request. Its answer comes through Answers.
func (m *Machine) Sync(now time.Time, ticket statemachine.Ticket, req *kmsg.SyncGroupRequest) {
	if err := m.sync(now, ticket, req); err != nil {
		m.answers = append(m.answers, statemachine.Answer{Ticket: ticket, Response: &kmsg.SyncGroupResponse{ErrorCode: err.Code}})
	}
}

func (m *Machine) sync(now time.Time, ticket statemachine.Ticket, req *kmsg.SyncGroupRequest) *kerr.Error {
	g, mem, err := m.sender(req.Group, req.MemberID, req.InstanceID, req.Generation)
	size := 0
	for _, a := range req.GroupAssignment {
		size += len(a.MemberAssignment)
	}
	switch {
	case err != nil:
		return err
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType,
		req.Protocol != nil && *req.Protocol != g.protocol:
		return kerr.InconsistentGroupProtocol
	case g.phase == preparing:
		return kerr.RebalanceInProgress
	case size > maxAssignmentBytes:
		return kerr.GroupMaxSizeReached
	}
	m.refuseSync(mem, kerr.RebalanceInProgress) // one that the client has given up on
	mem.syncing, mem.owesSync = ticket, false
	switch {
	case g.phase == stable:
		m.answerSync(now, g, mem)
	case mem.id == g.leader:
		m.assign(now, g, req.GroupAssignment)
	}
	m.schedule(g)
	return nil
}

func (m *Machine) assign(now time.Time, g *group, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, a := range assignments {
		if mem := g.byID[a.MemberID]; mem != nil {
			mem.assignment = a.MemberAssignment
		}
	}
	g.enter(stable, m.env.Stamp())
	m.changed[g.name] = true
	for _, mem := range g.members {
		m.answerSync(now, g, mem)
	}
}

func (m *Machine) answerSync(now time.Time, g *group, mem *member) {
	if mem.syncing != 0 {
		m.answers = append(m.answers, statemachine.Answer{Ticket: mem.syncing, Response: &kmsg.SyncGroupResponse{
			ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: mem.assignment,
		}})
		mem.syncing = 0
		mem.heard(now)
	}
}

func (m *Machine) refuseSync(mem *member, err *kerr.Error) {
	if mem.syncing != 0 {
		m.answers = append(m.answers, statemachine.Answer{Ticket: mem.syncing, Response: &kmsg.SyncGroupResponse{ErrorCode: err.Code}})
		mem.syncing = 0
	}
}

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
		if g != nil {
			err = g.leave(l.MemberID, text(l.InstanceID), gone)
		}
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: l.MemberID, InstanceID: l.InstanceID, ErrorCode: code(err),
		})
	}
	if req.Version < leaveBatches {
		resp.ErrorCode, resp.Members = resp.Members[0].ErrorCode, nil
	}
	if g != nil {
		if m.evict(g, func(mem *member) bool { return gone[mem] }) || g.phase == preparing {
			m.rebalance(now, g)
		}
		m.schedule(g)
	}
	return resp
}

// leave withdraws an invitation, or adds a member to gone. An operator can name a static member by its instance alone.
func (g *group) leave(id, instance string, gone map[*member]bool) *kerr.Error {
	if _, ok := g.invited[id]; ok {
		delete(g.invited, id)
		return nil
	}
	if id == "" {
		if mem := g.static(instance); mem != nil {
			id = mem.id
		}
	}
	mem, err := g.identify(id, instance)
	if err == nil {
		gone[mem] = true
	}
	return err
}
