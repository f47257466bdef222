package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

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
	if g := m.ofConsumers(req.Group); g != nil {
		return &kmsg.HeartbeatResponse{ErrorCode: code(m.beatAmongConsumers(now, g, req))}
	}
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
	if g := m.ofConsumers(req.Group); g != nil {
		m.out.answer(ticket, g.consumers.Sync(now, req))
		return
	}
	g, mem, err := m.sender(req.Group, req.MemberID, req.InstanceID, req.Generation)
	if err == nil {
		err = g.checkSync(req)
	}
	if err != nil {
		m.out.answer(ticket, &kmsg.SyncGroupResponse{ErrorCode: err.Code})
		return
	}
	g.sync(now, mem, ticket, req.GroupAssignment)
	m.schedule(g)
}

// checkSync returns why a member's SyncGroup must be refused, or nil.
func (g *group) checkSync(req *kmsg.SyncGroupRequest) *kerr.Error {
	otherType := req.ProtocolType != nil && *req.ProtocolType != g.protocolType
	otherProtocol := req.Protocol != nil && *req.Protocol != g.protocol
	size := 0
	for _, a := range req.GroupAssignment {
		size += len(a.MemberAssignment)
	}
	switch {
	case otherType || otherProtocol:
		return kerr.InconsistentGroupProtocol
	case g.phase == preparing:
		return kerr.RebalanceInProgress
	case size > maxAssignmentBytes:
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// sync parks a member's SyncGroup until the leader's has brought the assignments.
func (g *group) sync(now time.Time, mem *member, ticket statemachine.Ticket, assignments []share) {
	g.out.refuseSync(mem, kerr.RebalanceInProgress) // The client has given up on any earlier request.
	overturns := g.mayBeConfirming(mem, assignments) && !g.holds(assignments)
	mem.syncing = ticket
	mem.owesSync = false
	switch {
	case overturns:
		g.rebalance(now)
	case g.phase == stable:
		g.answerSync(now, mem)
	case mem.id == g.leader:
		g.assign(now, assignments)
	}
}

func (g *group) assign(now time.Time, assignments []share) {
	for _, a := range assignments {
		if mem := g.byID[a.MemberID]; mem != nil {
			mem.assignment = a.MemberAssignment
		}
	}
	g.enter(stable)
	g.noteLeaders()
	g.markChanged()
	for _, mem := range g.members {
		g.answerSync(now, mem)
	}
}

// answerSync answers a member's parked SyncGroup, if it has one.
func (g *group) answerSync(now time.Time, mem *member) {
	if mem.syncing == 0 {
		return
	}
	g.out.answer(mem.syncing, &kmsg.SyncGroupResponse{
		ProtocolType:     new(g.protocolType),
		Protocol:         new(g.protocol),
		MemberAssignment: mem.assignment,
	})
	mem.syncing = 0
	mem.heard(now)
}
