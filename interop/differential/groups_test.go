//go:build differential

package differential

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type member struct {
	group, id  string
	generation int32
}

func join(group, memberID string, topics ...string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &kmsg.JoinGroupRequest{
		Group: group, MemberID: memberID, SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (m member) sync(assignments ...kmsg.SyncGroupRequestGroupAssignment) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, Generation: m.generation,
		ProtocolType: new("consumer"), Protocol: new("range"), GroupAssignment: assignments,
	}
}

func (m member) gets(assignment string) kmsg.SyncGroupRequestGroupAssignment {
	return kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: []byte(assignment)}
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, Generation: m.generation}
}

func (m member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}}
}

func (m member) stale() member    { return member{m.group, m.id, m.generation + 5} }
func (m member) stranger() member { return member{m.group, "stranger", m.generation} }

// enter joins, with a second request if the first only fetched an id.
func (c *client) enter(alias string, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	resp := ask[*kmsg.JoinGroupResponse](c, req)
	if resp.ErrorCode == kerr.MemberIDRequired.Code {
		req.MemberID = resp.MemberID
		resp = ask[*kmsg.JoinGroupResponse](c, req)
	}
	if resp.MemberID != "" {
		c.aliases[resp.MemberID] = alias
	}
	return resp
}

// joined returns the only member of a new group, which has yet to sync.
func (c *client) joined(group string, topics ...string) member {
	resp := c.plain().enter("first of "+group, join(c.name(group), "", topics...))
	if resp.ErrorCode != 0 {
		c.t.Fatalf("%s: joining: error %d", c.address, resp.ErrorCode)
	}
	return member{c.name(group), resp.MemberID, resp.Generation}
}

// stable returns the only member of a new, stable group.
func (c *client) stable(group string, topics ...string) member {
	m := c.joined(group, topics...)
	ask[*kmsg.SyncGroupResponse](c.plain(), m.sync(m.gets("all")))
	return m
}

// rebalance has a second member knock, and returns what waits for its answer.
func (c *client) rebalance(first member) func() *kmsg.JoinGroupResponse {
	p, watcher := c.plain(), c.plain()
	id := ask[*kmsg.JoinGroupResponse](p, join(first.group, "")).MemberID
	c.aliases[id] = "second"
	req := join(first.group, id)
	p.send(req)
	c.until("the group rebalances", func() bool {
		return ask[*kmsg.HeartbeatResponse](watcher, first.heartbeat()).ErrorCode == kerr.RebalanceInProgress.Code
	})
	return func() *kmsg.JoinGroupResponse { return p.receive(req).(*kmsg.JoinGroupResponse) }
}

func joinGroupScenario(c *client) {
	type request = *kmsg.JoinGroupRequest
	g := c.name("g")
	if c.version >= 4 {
		resp := ask[*kmsg.JoinGroupResponse](c, join(c.name("pending"), ""))
		c.aliases[resp.MemberID] = "pending"
		c.note("id required", resp)
	}
	resp := c.enter("first", join(g, ""))
	c.note("first", resp)
	first := member{g, resp.MemberID, resp.Generation}
	c.step("again before the sync", join(g, first.id))
	ask[*kmsg.SyncGroupResponse](c, first.sync())
	c.step("unknown member", join(g, "stranger"))
	c.step("unknown member and group", join(c.name("none"), "stranger"))
	c.step("no group name", join("", ""))
	c.step("short session", with(join(g, ""), func(r request) { r.SessionTimeoutMillis = 100 }))
	c.step("long session", with(join(g, ""), func(r request) { r.SessionTimeoutMillis = 1 << 30 }))
	c.step("other type", with(join(g, ""), func(r request) { r.ProtocolType = "connect" }))
	c.step("other protocol", with(join(g, ""), func(r request) { r.Protocols[0].Name = "sticky" }))
	c.step("no protocols", with(join(c.name("bare"), ""), func(r request) { r.Protocols = nil }))

	second := c.rebalance(first)
	resp = ask[*kmsg.JoinGroupResponse](c, join(g, first.id))
	slices.SortFunc(resp.Members, func(a, b kmsg.JoinGroupResponseMember) int {
		return cmp.Compare(c.aliases[a.MemberID], c.aliases[b.MemberID])
	})
	c.note("leader", resp)
	c.note("follower", second())

	if c.version >= 5 {
		static := func(id string) request {
			return with(join(c.name("static"), id), func(r request) { r.InstanceID = new("one") })
		}
		resp := c.enter("old", static(""))
		c.note("static", resp)
		old := member{c.name("static"), resp.MemberID, resp.Generation}
		ask[*kmsg.SyncGroupResponse](c, old.sync(old.gets("all")))
		c.note("static returns", c.enter("new", static("")))
		c.step("static fenced", static(old.id))
	}
}

func syncGroupScenario(c *client) {
	type request = *kmsg.SyncGroupRequest
	m := c.joined("g")
	c.step("stale", m.stale().sync())
	c.step("unknown member", m.stranger().sync())
	c.step("unknown group", member{c.name("none"), "x", 1}.sync())
	c.step("no group name", member{"", "x", 1}.sync())
	if c.version >= 5 {
		c.step("other protocol", with(m.sync(), func(r request) { r.Protocol = new("sticky") }))
		c.step("no protocol", with(m.stale().sync(), func(r request) { r.ProtocolType, r.Protocol = nil, nil }))
	}
	c.step("leader", m.sync(m.gets("all")))
	c.step("again", m.sync(m.gets("other")))
	joinedToo := c.rebalance(m)
	c.step("while rebalancing", m.sync())
	m.generation = ask[*kmsg.JoinGroupResponse](c, join(m.group, m.id)).Generation
	second := member{m.group, joinedToo().MemberID, m.generation}
	waiter, parked := c.other(), second.sync()
	waiter.send(parked)
	c.step("leader gets nothing", m.sync(second.gets("half")))
	c.note("follower", waiter.receive(parked))
}

func heartbeatScenario(c *client) {
	m := c.joined("g")
	c.step("before the sync", m.heartbeat())
	ask[*kmsg.SyncGroupResponse](c.plain(), m.sync())
	c.step("stable", m.heartbeat())
	c.step("stale", m.stale().heartbeat())
	c.step("unknown member", m.stranger().heartbeat())
	c.step("unknown instance", with(m.heartbeat(), func(r *kmsg.HeartbeatRequest) { r.InstanceID = new("one") }))
	c.step("unknown group", member{c.name("none"), "x", 1}.heartbeat())
	c.step("no group name", member{"", "x", 1}.heartbeat())
	c.rebalance(m)
	c.step("while rebalancing", m.heartbeat())
}

func leaveGroupScenario(c *client) {
	m := c.stable("g")
	c.step("unknown member", m.stranger().leave())
	c.step("unknown group", member{c.name("none"), "x", 1}.leave())
	c.step("no group name", member{"", "x", 1}.leave())
	c.step("leave", m.leave())
	c.step("again", m.leave())
	c.step("result", &kmsg.DescribeGroupsRequest{Groups: []string{m.group}})
	if c.version >= 3 {
		g := c.name("static")
		c.enter("static", with(join(g, ""), func(r *kmsg.JoinGroupRequest) { r.InstanceID = new("one") }))
		c.step("by instance", &kmsg.LeaveGroupRequest{Group: g, Members: []kmsg.LeaveGroupRequestMember{
			{InstanceID: new("one"), MemberID: "other"}, {InstanceID: new("two")}, {InstanceID: new("one")},
		}})
	}
}

func describeGroupsScenario(c *client) {
	describe := func(step string, groups ...string) { c.step(step, &kmsg.DescribeGroupsRequest{Groups: groups}) }
	describe("completing", c.joined("completing").group)
	m := c.stable("g")
	describe("stable", m.group)
	c.step("operations", &kmsg.DescribeGroupsRequest{Groups: []string{m.group}, IncludeAuthorizedOperations: true})
	describe("unknown", c.name("none"))
	describe("no group name", "")
	describe("none")
	ask[*kmsg.LeaveGroupResponse](c, m.leave())
	describe("empty", m.group)
}

func listGroupsScenario(c *client) {
	c.stable("stable")
	c.after("", arrive(c.name("consumers"), "a"))
	ask[*kmsg.OffsetCommitResponse](c, member{c.name("offsets"), "", -1}.commit(c.topic("t", 1), 0, 1))
	list := func(step string, req *kmsg.ListGroupsRequest) {
		resp := ask[*kmsg.ListGroupsResponse](c, req)
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !strings.HasPrefix(g.Group, c.prefix) })
		slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
		c.note(step, resp)
	}
	list("all", &kmsg.ListGroupsRequest{})
	list("by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"Stable"}})
	list("by state in lower case", &kmsg.ListGroupsRequest{StatesFilter: []string{"empty"}})
	list("by type", &kmsg.ListGroupsRequest{TypesFilter: []string{"Classic"}})
	list("by another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})
}

func deleteGroupsScenario(c *client) {
	remove := func(step, group string) { c.step(step, &kmsg.DeleteGroupsRequest{Groups: []string{group}}) }
	t, m := c.topic("t", 1), c.stable("g")
	ask[*kmsg.OffsetCommitResponse](c, m.commit(t, 0, 5))
	remove("in use", m.group)
	ask[*kmsg.LeaveGroupResponse](c, m.leave())
	remove("empty", m.group)
	remove("again", m.group)
	remove("no group name", "")
	c.step("offsets", offsetFetch(m.group, t, 0))
}
