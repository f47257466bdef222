package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

// The versions of JoinGroup that changed how it is answered.
const (
	joinRebalanceTimeout = 1
	joinMemberIDRequired = 4
	joinSkipAssignment   = 9
)

// Join takes a JoinGroup request. Its answer comes through Answers.
func (m *Machine) Join(now time.Time, ticket statemachine.Ticket, client Client, req *kmsg.JoinGroupRequest) {
	asking := &member{
		id:               req.MemberID,
		instance:         fields.Text(req.InstanceID),
		client:           client,
		sessionTimeout:   fields.Millis(req.SessionTimeoutMillis),
		rebalanceTimeout: fields.Millis(req.RebalanceTimeoutMillis),
		protocols:        req.Protocols,
		joining:          ticket,
		newcomer:         true,
	}
	if req.Version < joinRebalanceTimeout || asking.rebalanceTimeout < 0 {
		asking.rebalanceTimeout = asking.sessionTimeout
	}
	g, err := m.admit(asking, req)
	if err == nil {
		err = g.join(now, asking, req)
		m.schedule(g)
	}
	if err != nil {
		m.out.refuseJoin(asking, err)
	}
}

// MayJoinUnstored reports whether a request may be answered while the log takes no
// writes. A successor that knows nothing of the outcome has the members join again.
// But it would fence a static member for good, if it knew the instance by an older id.
func (m *Machine) MayJoinUnstored(req *kmsg.JoinGroupRequest) bool {
	getsStaticID := fields.Text(req.InstanceID) != "" && req.MemberID == ""
	g := m.groups[req.Group]
	return g == nil || g.consumers == nil && (!getsStaticID || g.generation == 0)
}

// MaySyncUnstored is the same for SyncGroup. Among consumers, nothing would make a member join again after a successor has forgotten it.
func (m *Machine) MaySyncUnstored(req *kmsg.SyncGroupRequest) bool {
	return m.ofConsumers(req.Group) == nil
}

// admit checks a request against the limits and its group, which it creates if need be.
func (m *Machine) admit(asking *member, req *kmsg.JoinGroupRequest) (*group, *kerr.Error) {
	g := m.groups[req.Group]
	switch {
	case req.Group == "":
		return nil, kerr.InvalidGroupID
	case asking.sessionTimeout < minSessionTimeout || asking.sessionTimeout > maxSessionTimeout:
		return nil, kerr.InvalidSessionTimeout
	case oversized(req):
		return nil, kerr.InvalidRequest
	case g != nil && g.consumers != nil && g.occupied():
		return g, nil
	case (g == nil || g.consumers != nil) && asking.id != "":
		return nil, kerr.UnknownMemberID
	case g == nil:
		var err *kerr.Error
		g, err = m.create(req.Group)
		if err != nil {
			return nil, err
		}
	}
	if !g.accepts(req.ProtocolType, req.Protocols) {
		return nil, kerr.InconsistentGroupProtocol
	}
	if !g.hasRoomFor(asking) {
		return nil, kerr.GroupMaxSizeReached
	}
	return g, nil
}

// oversized reports whether a request offers too many protocols, or has a name that is too long.
func oversized(req *kmsg.JoinGroupRequest) bool {
	longName := func(p protocol) bool { return len(p.Name) > maxNameBytes }
	return len(req.Protocols) > maxProtocols ||
		max(len(req.ProtocolType), len(req.MemberID), len(fields.Text(req.InstanceID))) > maxNameBytes ||
		slices.ContainsFunc(req.Protocols, longName)
}

// join takes a request that has been admitted. Unless it returns a refusal, the request is answered or parked.
func (g *group) join(now time.Time, asking *member, req *kmsg.JoinGroupRequest) *kerr.Error {
	if g.consumers != nil && g.occupied() {
		return g.joinConsumers(now, asking, req)
	}
	if g.consumers != nil {
		g.startOver(g.generation)
	}
	_, invited := g.invited[asking.id]
	switch {
	case asking.id == "":
		asking.id = newMemberID(asking, g.env.Unique())
		if old := g.static(asking.instance); old != nil {
			g.replace(now, old, asking, req.Version)
			return nil
		}
		if !asking.isStatic() && req.Version >= joinMemberIDRequired {
			g.invited[asking.id] = now.Add(asking.sessionTimeout)
			return kerr.MemberIDRequired
		}
	case invited && !asking.isStatic():
		delete(g.invited, asking.id)
	default:
		return g.rejoin(now, asking, req.Version)
	}
	g.protocolType = req.ProtocolType
	g.welcome(now, asking)
	return nil
}

func newMemberID(mem *member, unique string) string {
	prefix := cmp.Or(mem.instance, mem.client.ID)
	prefix = prefix[:min(len(prefix), maxMemberPrefix)]
	return strings.ToValidUTF8(prefix, "") + "-" + unique
}

// welcome adds a newcomer. A group that was empty then waits a moment for more.
func (g *group) welcome(now time.Time, mem *member) {
	g.add(mem)
	if g.phase == empty {
		g.enter(preparing)
		g.gatherUntil = now.Add(min(maxGather, mem.rebalanceTimeout))
	}
	if g.gathering() {
		g.deadline = now.Add(min(gatherDelay, g.gatherUntil.Sub(now)))
	}
	g.rebalance(now)
}

// rejoin handles a member that is known by its id.
func (g *group) rejoin(now time.Time, asking *member, version int16) *kerr.Error {
	mem, err := g.identify(asking.id, asking.instance)
	if err != nil {
		return err
	}
	unchanged := mem.offers(asking.protocols)
	g.out.refuseJoin(mem, kerr.RebalanceInProgress) // The client has given up on any earlier request.
	mem.joining = asking.joining
	mem.protocols = asking.protocols
	mem.sessionTimeout = asking.sessionTimeout
	mem.rebalanceTimeout = asking.rebalanceTimeout

	// A member that lost its answer gets it again. But the leader of a stable
	// group rejoins to assign anew, as when a topic has gained partitions,
	// unless it only follows a move.
	stableFollower := g.phase == stable && mem.id != g.leader
	mayHaveLostAnswer := g.phase == completing || stableFollower
	switch {
	case unchanged && mayHaveLostAnswer:
		g.out.answerJoin(now, mem, g.joined(mem))
	case unchanged && g.mayFollowMove(version):
		g.askToConfirm(now, mem)
	default:
		g.rebalance(now)
	}
	return nil
}

// replace puts a restarted static member in the place of its former self, and fences that.
func (g *group) replace(now time.Time, old, mem *member, version int16) {
	g.out.refuseJoin(old, kerr.FencedInstanceID)
	g.out.refuseSync(old, kerr.FencedInstanceID)
	mem.assignment = old.assignment
	mem.newcomer = old.newcomer
	g.swap(old, mem)
	if g.leader == old.id {
		g.leader = mem.id
	}
	g.markChanged()

	// Only a stable group can do without a rebalance. While completing, the leader is assigning to the old id.
	assignmentHolds := g.phase == stable && g.vote() == g.protocol && !g.resubscribes(old, mem)
	if !assignmentHolds {
		g.rebalance(now)
		return
	}
	resp := g.joined(mem)
	if mem.id == g.leader {
		// A stable group takes no new assignment, so none must be made.
		if version >= joinSkipAssignment {
			resp.SkipAssignment = true
		} else {
			resp.LeaderID = old.id
			resp.Members = nil
		}
	}
	g.out.answerJoin(now, mem, resp)
}

// joined is the answer that makes mem part of the present generation.
func (g *group) joined(mem *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation = g.generation
	resp.MemberID = mem.id
	resp.LeaderID = g.leader
	resp.ProtocolType = new(g.protocolType)
	resp.Protocol = new(g.protocol)
	if mem.id == g.leader {
		for _, other := range g.members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID:         other.id,
				InstanceID:       fields.Nullable(other.instance),
				ProtocolMetadata: other.metadata(g.protocol),
			})
		}
	}
	return resp
}

// JoinRefusal is the answer to a JoinGroup request that failed.
func JoinRefusal(memberID string, err *kerr.Error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode = err.Code
	resp.Generation = -1
	resp.MemberID = memberID
	return resp
}
