package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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
		instance:         text(req.InstanceID),
		client:           client,
		sessionTimeout:   millis(req.SessionTimeoutMillis),
		rebalanceTimeout: millis(req.RebalanceTimeoutMillis),
		protocols:        req.Protocols,
		joining:          ticket,
		newcomer:         true,
	}
	if req.Version < joinRebalanceTimeout || asking.rebalanceTimeout < 0 {
		asking.rebalanceTimeout = asking.sessionTimeout
	}
	g, err := m.admit(asking, req)
	if err == nil {
		err = m.join(now, g, asking, req)
		m.schedule(g)
	}
	if err != nil {
		m.refuseJoin(asking, err)
	}
}

// MayJoinUnstored reports whether a request may be answered while the log takes no
// writes. A successor that knows nothing of the outcome has the members join again.
// But it would fence a static member for good, if it knew the instance by an older id.
func (m *Machine) MayJoinUnstored(req *kmsg.JoinGroupRequest) bool {
	getsStaticID := text(req.InstanceID) != "" && req.MemberID == ""
	g := m.groups[req.Group]
	return !getsStaticID || g == nil || g.generation == 0
}

// admit checks a request against the limits and its group, which it creates if need be.
func (m *Machine) admit(asking *member, req *kmsg.JoinGroupRequest) (*group, *kerr.Error) {
	g := m.groups[req.Group]
	switch {
	case req.Group == "":
		return nil, kerr.InvalidGroupID
	case asking.sessionTimeout < minSessionTimeout || asking.sessionTimeout > maxSessionTimeout:
		return nil, kerr.InvalidSessionTimeout
	case len(req.Protocols) > maxProtocols,
		max(len(req.ProtocolType), len(asking.instance)) > maxNameBytes,
		slices.ContainsFunc(req.Protocols, func(p protocol) bool { return len(p.Name) > maxNameBytes }):
		return nil, kerr.InvalidRequest
	case g == nil && asking.id != "":
		return nil, kerr.UnknownMemberID
	case g == nil:
		var err *kerr.Error
		if g, err = m.create(req.Group); err != nil {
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

func (g *group) hasRoomFor(asking *member) bool {
	count, size := len(g.invited)+1, asking.size()
	if _, ok := g.invited[asking.id]; ok {
		count--
	}
	for _, mem := range g.members {
		if mem.id != asking.id && (mem.instance == "" || mem.instance != asking.instance) {
			count, size = count+1, size+mem.size()
		}
	}
	return count <= maxMembers && size <= maxMemberBytes
}

func (m *Machine) join(now time.Time, g *group, asking *member, req *kmsg.JoinGroupRequest) *kerr.Error {
	_, invited := g.invited[asking.id]
	switch {
	case asking.id == "":
		prefix := cmp.Or(asking.instance, asking.client.ID)
		asking.id = strings.ToValidUTF8(prefix[:min(len(prefix), maxMemberPrefix)], "") + "-" + m.env.Unique()
		if old := g.static(asking.instance); old != nil {
			m.replace(now, g, old, asking, req.Version)
			return nil
		}
		if asking.instance == "" && req.Version >= joinMemberIDRequired {
			g.invited[asking.id] = now.Add(asking.sessionTimeout)
			return kerr.MemberIDRequired
		}
	case invited && asking.instance == "":
		delete(g.invited, asking.id)
	default:
		return m.rejoin(now, g, asking)
	}
	g.protocolType = req.ProtocolType
	g.add(asking)
	if g.phase == empty {
		g.enter(preparing, m.env.Stamp())
		g.gatherUntil = now.Add(min(maxGather, asking.rebalanceTimeout))
	}
	if !g.gatherUntil.IsZero() {
		g.deadline = now.Add(min(gatherDelay, g.gatherUntil.Sub(now)))
	}
	m.rebalance(now, g)
	return nil
}

// rejoin handles a member that is known by its id.
func (m *Machine) rejoin(now time.Time, g *group, asking *member) *kerr.Error {
	mem, err := g.identify(asking.id, asking.instance)
	if err != nil {
		return err
	}
	unchanged := mem.offers(asking.protocols)
	m.refuseJoin(mem, kerr.RebalanceInProgress) // one that the client has given up on
	mem.joining, mem.protocols = asking.joining, asking.protocols
	mem.sessionTimeout, mem.rebalanceTimeout = asking.sessionTimeout, asking.rebalanceTimeout

	// A member that lost its answer gets it again. But the leader of a stable
	// group rejoins to assign anew, as when a topic has gained partitions.
	if unchanged && (g.phase == completing || g.phase == stable && mem.id != g.leader) {
		m.answerJoin(now, mem, g.joined(mem))
	} else {
		m.rebalance(now, g)
	}
	return nil
}

// replace puts a restarted static member in the place of its former self, and fences that.
func (m *Machine) replace(now time.Time, g *group, old, mem *member, version int16) {
	m.refuseJoin(old, kerr.FencedInstanceID)
	m.refuseSync(old, kerr.FencedInstanceID)
	mem.assignment, mem.newcomer = old.assignment, old.newcomer
	g.members[slices.Index(g.members, old)] = mem
	delete(g.byID, old.id)
	g.byID[mem.id] = mem
	if g.leader == old.id {
		g.leader = mem.id
	}
	m.changed[g.name] = true

	// While completing, the leader is assigning to the old id.
	if g.phase != stable || g.vote() != g.protocol || g.resubscribes(old, mem) {
		m.rebalance(now, g)
		return
	}
	resp := g.joined(mem)
	if mem.id == g.leader {
		// A stable group would ignore a new assignment, so none must be made.
		if version >= joinSkipAssignment {
			resp.SkipAssignment = true
		} else {
			resp.LeaderID, resp.Members = old.id, nil
		}
	}
	m.answerJoin(now, mem, resp)
}

// resubscribes reports whether a restarted consumer wants other topics than before. The
// rest of its metadata, such as the partitions that it owns, changes with every restart.
func (g *group) resubscribes(old, mem *member) bool {
	before, knownBefore := old.topics()
	after, knownAfter := mem.topics()
	return g.protocolType == consumerProtocol && knownBefore && knownAfter && !maps.Equal(before, after)
}

// joined is the answer that makes mem part of the present generation.
func (g *group) joined(mem *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation, resp.MemberID, resp.LeaderID = g.generation, mem.id, g.leader
	resp.ProtocolType, resp.Protocol = new(g.protocolType), new(g.protocol)
	if mem.id == g.leader {
		for _, other := range g.members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: nullable(other.instance), ProtocolMetadata: other.metadata(g.protocol),
			})
		}
	}
	return resp
}

func (m *Machine) answerJoin(now time.Time, mem *member, resp *kmsg.JoinGroupResponse) {
	if mem.joining != 0 {
		m.answers = append(m.answers, statemachine.Answer{Ticket: mem.joining, Response: resp})
		mem.joining, mem.leftOut = 0, false
		mem.heard(now)
	}
}

func (m *Machine) refuseJoin(mem *member, err *kerr.Error) {
	if mem.joining != 0 {
		m.answers = append(m.answers, statemachine.Answer{Ticket: mem.joining, Response: JoinRefusal(mem.id, err)})
		mem.joining = 0
	}
}

// JoinRefusal is the answer to a JoinGroup request that failed.
func JoinRefusal(memberID string, err *kerr.Error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.Generation, resp.MemberID = err.Code, -1, memberID
	return resp
}
