package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
)

// This file passes requests to the groups of the consumer protocol. convert.go turns one kind of group into the other.

// Pattern is the regular expression that a member has subscribed with, or empty.
func (m *Machine) Pattern(name, memberID string) string {
	if g := m.ofConsumers(name); g != nil {
		return g.consumers.Pattern(memberID)
	}
	return ""
}

// ConsumerHeartbeat answers a request that has passed consumer.Check.
// If the answer is ahead of the log, it must wait until all records up to now are committed.
func (m *Machine) ConsumerHeartbeat(now time.Time, b consumer.Beat) (resp *kmsg.ConsumerGroupHeartbeatResponse, ahead bool) {
	news := true
	switch g := m.ofConsumers(b.Group); {
	case g != nil:
		resp, news = g.consumers.Heartbeat(now, b)
	case b.MemberEpoch == consumer.Joining:
		resp = m.joinFirstConsumer(now, b)
	default:
		// Kafka says that it finds no such group, on which Java's consumer fails for good. On this it joins again.
		return consumer.UnknownMember().Response(), false
	}
	if g := m.ofConsumers(b.Group); g != nil {
		g.followConsumers(now)
		m.schedule(g)
	}
	return resp, news && m.out.unstored(b.Group)
}

func (g *group) epochs() consumer.Epochs {
	return consumer.Epochs{Group: g.generation, Assignment: g.assignmentEpoch}
}

// followConsumers must come after each call that may have changed g.consumers. It may leave the group a classic one.
func (g *group) followConsumers(now time.Time) {
	g.out.markMembers(g.name, g.consumers.TakeChanges())
	if epochs := g.consumers.Epochs(); epochs != g.epochs() {
		g.generation, g.assignmentEpoch = epochs.Group, epochs.Assignment
		g.since = g.env.Stamp()
		g.markChanged()
	}
	g.convertBackIfDue(now)
}

// joinConsumers takes the JoinGroup of a classic member. Unless it returns a refusal, the request is answered.
func (g *group) joinConsumers(now time.Time, asking *member, req *kmsg.JoinGroupRequest) *kerr.Error {
	if !g.consumers.Accepts(req.ProtocolType, req.Protocols) {
		return kerr.InconsistentGroupProtocol
	}
	newID := asking.id == ""
	if newID {
		asking.id = newMemberID(asking, g.env.Unique())
	}
	if newID && !asking.isStatic() && req.Version >= joinMemberIDRequired {
		return kerr.MemberIDRequired // Nothing waits for this member, so its id need not be kept.
	}
	generation, err := g.consumers.Join(now, asking.asClassic(asking.protocols), newID)
	if err != nil {
		return err
	}
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation = generation
	resp.MemberID = asking.id
	resp.ProtocolType = new(req.ProtocolType)
	resp.Protocol = new(req.Protocols[0].Name)
	g.out.answer(asking.joining, resp)
	g.followConsumers(now)
	return nil
}

func (m *Machine) beatAmongConsumers(now time.Time, g *group, req *kmsg.HeartbeatRequest) *kerr.Error {
	err := g.consumers.ClassicHeartbeat(now, req)
	g.followConsumers(now)
	m.schedule(g)
	return err
}

// ofConsumers returns a group if it is of the consumer protocol, and otherwise nil.
func (m *Machine) ofConsumers(name string) *group {
	if g := m.groups[name]; g != nil && g.consumers != nil {
		return g
	}
	return nil
}

// DescribeConsumers answers for one group of a ConsumerGroupDescribe request. For a classic one, clients then ask DescribeGroups.
func (m *Machine) DescribeConsumers(name string) kmsg.ConsumerGroupDescribeResponseGroup {
	if g := m.ofConsumers(name); g != nil {
		return g.consumers.Describe(name)
	}
	resp := kmsg.NewConsumerGroupDescribeResponseGroup()
	resp.Group = name
	resp.ErrorCode = kerr.GroupIDNotFound.Code
	resp.ErrorMessage = new("there is no such group of the consumer protocol")
	if name == "" {
		resp.ErrorCode = kerr.InvalidGroupID.Code
		resp.ErrorMessage = nil
	}
	return resp
}
