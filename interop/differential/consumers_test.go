//go:build differential

package differential

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type beat = *kmsg.ConsumerGroupHeartbeatRequest

var consumerDifferences = []*difference{
	{"A member that waits for partitions", kmsg.ConsumerGroupHeartbeat, `.*waits.*: .HeartbeatIntervalMillis`, "500"},
	{"A member of a group that is gone", kmsg.ConsumerGroupHeartbeat, `(unknown|classic) group: .ErrorCode`, "25"},
}

// arrive joins a group. It names the range assignor, whose results do not depend on the broker.
func arrive(group, id string, topics ...string) beat {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: id, RebalanceTimeoutMillis: 300_000, ServerAssignor: new("range"),
		SubscribedTopicNames: append([]string{}, topics...), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

// quiet is a heartbeat that changes nothing.
func (m member) quiet() beat {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: m.group, MemberID: m.id, MemberEpoch: m.generation, RebalanceTimeoutMillis: -1}
}

func (m member) owning(t topic, partitions ...int32) beat {
	return with(m.quiet(), func(r beat) {
		r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: partitions}}
	})
}

func (m member) at(epoch int32) member { return member{m.group, m.id, epoch} }

// after returns the member as the answer to a heartbeat leaves it. Without a step, that answer is not compared.
func (c *client) after(step string, req beat) member {
	c.t.Helper()
	resp := ask[*kmsg.ConsumerGroupHeartbeatResponse](c, req)
	if resp.ErrorCode != 0 {
		c.t.Fatalf("%s: %q gets error %d", c.address, step, resp.ErrorCode)
	}
	if resp.Assignment != nil {
		for _, t := range resp.Assignment.Topics {
			slices.Sort(t.Partitions)
		}
	}
	if step != "" {
		c.note(step, resp)
	}
	return member{req.Group, *resp.MemberID, resp.MemberEpoch}
}

func consumerHeartbeatScenario(c *client) {
	t := c.topic("t", 4)
	c.settle()
	badHeartbeats(c, t)
	handOver(c, t)
	staticConsumers(c, t)
	conversion(c, t)
	if c.version >= 1 {
		regularExpressions(c, t)
	}
}

func badHeartbeats(c *client, t topic) {
	bad := func(step string, edit func(beat)) { c.step(step, with(arrive(c.name("bad"), "a", t.name), edit)) }
	bad("no group name", func(r beat) { r.Group = "" })
	bad("empty instance", func(r beat) { r.InstanceID = new("") })
	bad("empty rack", func(r beat) { r.RackID = new("") })
	bad("no timeout", func(r beat) { r.RebalanceTimeoutMillis = -1 })
	bad("no report", func(r beat) { r.Topics = nil })
	bad("owns partitions", func(r beat) {
		r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: []int32{0}}}
	})
	bad("no subscription", func(r beat) { r.SubscribedTopicNames = nil })
	bad("unknown assignor", func(r beat) { r.ServerAssignor = new("sticky") })
	bad("epoch -3", func(r beat) { r.MemberEpoch = -3 })
	bad("away without an instance", func(r beat) { r.MemberEpoch = -2 })
	bad("unknown group", func(r beat) { r.MemberEpoch = 1 })
	if c.version >= 1 {
		bad("no member id", func(r beat) { r.MemberID = "" })
		bad("bad expression", func(r beat) { r.SubscribedTopicRegex = new("a(") })
		bad("look-ahead", func(r beat) { r.SubscribedTopicRegex = new("(?!a).*") })
	} else {
		given := c.after("", arrive(c.name("nameless"), "", t.name))
		c.note("is given an id", given.id != "")
	}
	c.step("nothing is left of them", &kmsg.DescribeGroupsRequest{Groups: []string{c.name("bad")}})
}

func handOver(c *client, t topic) {
	g := c.name("g")
	a := c.after("first", arrive(g, "a", t.name, c.missing().name))
	c.after("acknowledges", a.owning(t, 0, 1, 2, 3))
	c.after("quiet", a.quiet())
	b := c.after("second waits", arrive(g, "b", t.name))
	c.after("must drop", a.quiet())
	c.after("has not dropped", a.owning(t, 0, 1, 2, 3))
	c.after("second still waits", b.quiet())
	c.step("commit while dropping", a.commit(t, 3, 1))
	moved := c.after("has dropped", a.owning(t, 0, 1))
	c.after("answer was lost", a.owning(t, 0, 1))
	c.after("second gets them", b.quiet())
	c.step("old epoch, kept partition", a.commit(t, 0, 1))
	c.step("old epoch, lost partition", a.commit(t, 3, 1))
	c.step("future epoch", moved.stale().commit(t, 0, 1))
	c.step("unknown committer", moved.stranger().commit(t, 0, 1))
	c.step("outsider", member{g, "", -1}.commit(t, 0, 1))
	fetchAs := func(step string, m member) {
		c.step(step, with(offsetFetch(g, t, 0), func(r *kmsg.OffsetFetchRequest) {
			r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &m.id, m.generation
		}))
	}
	fetchAs("fetch", moved)
	fetchAs("stale fetch", a)
	fetchAs("unknown fetcher", moved.stranger())
	c.step("old epoch, owning too much", a.owning(t, 0, 1, 2))
	c.step("too new", moved.stale().quiet())
	c.step("unknown member", moved.stranger().quiet())
	c.step("unknown leaver", moved.stranger().at(-1).quiet())
	c.after("joins again", arrive(g, "b", t.name))
	c.step("delete in use", &kmsg.DeleteGroupsRequest{Groups: []string{g}})
	c.after("leaves", b.at(-1).quiet())
	moved = c.after("takes all", moved.quiet())
	c.after("unsubscribes", with(moved.quiet(), func(r beat) { r.SubscribedTopicNames = []string{} }))
	c.after("last leaves", moved.at(-1).quiet())
	c.step("delete empty", &kmsg.DeleteGroupsRequest{Groups: []string{g}})
}

func staticConsumers(c *client, t topic) {
	g := c.name("static")
	static := func(r beat) { r.InstanceID = new("one") }
	old := c.after("static", with(arrive(g, "old", t.name), static))
	c.step("instance in use", with(arrive(g, "new", t.name), static))
	c.after("goes away", with(old.at(-2).quiet(), static))
	c.after("successor", with(arrive(g, "new", t.name), static))
	c.step("fenced", with(old.quiet(), static))
	c.step("unknown instance", with(old.quiet(), func(r beat) { r.InstanceID = new("two") }))
}

func conversion(c *client, t topic) {
	all := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1, 2, 3}}}}
	old := c.joined("mixed", t.name)
	ask[*kmsg.SyncGroupResponse](c, old.sync(old.gets(string(all.AppendTo(nil)))))
	c.step("classic group", member{old.group, "a", 1}.quiet())
	a := c.after("converts, and waits", arrive(old.group, "a", t.name))
	c.step("classic heartbeat", old.heartbeat())
	c.step("classic commit", old.commit(t, 0, 1))
	old.generation = c.step("classic join", join(old.group, old.id, t.name)).(*kmsg.JoinGroupResponse).Generation
	c.step("classic sync", old.sync())
	c.step("classic at rest", old.heartbeat())
	c.step("classic stale", old.stale().heartbeat())
	c.step("other protocol", with(join(old.group, "", t.name), func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "sticky" }))
	c.after("converted gets half", a.quiet())
	c.after("converts back", a.at(-1).quiet())
	c.step("classic again", old.heartbeat())
	c.step("leads again", join(old.group, old.id, t.name))

	all.UserData = []byte("tasks")
	own := c.joined("own data", t.name)
	ask[*kmsg.SyncGroupResponse](c, own.sync(own.gets(string(all.AppendTo(nil)))))
	c.step("assignor with data", arrive(own.group, "a", t.name))
	c.enter("worker", with(join(c.name("connect"), ""), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
	c.step("no consumers", arrive(c.name("connect"), "a", t.name))
}

// regularExpressions compares only the outcome, since Kafka matches in the background.
func regularExpressions(c *client, t topic) {
	c.topic("tt", 1)
	m := c.after("", with(arrive(c.name("regex"), "a"), func(r beat) { r.SubscribedTopicRegex = new(c.prefix + "(x|t)") }))
	var assigned kmsg.Assignment
	c.until("the expression is matched", func() bool {
		m = c.after("", m.quiet())
		assigned = c.describeConsumers(m.group).Groups[0].Members[0].Assignment
		return len(assigned.TopicPartitions) > 0
	})
	c.note("matches whole names", len(assigned.TopicPartitions) == 1 && assigned.TopicPartitions[0].Topic == t.name)
}

func (c *client) describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeResponse {
	resp := ask[*kmsg.ConsumerGroupDescribeResponse](c, &kmsg.ConsumerGroupDescribeRequest{Groups: groups, IncludeAuthorizedOperations: true})
	for _, g := range resp.Groups {
		slices.SortFunc(g.Members, func(a, b kmsg.ConsumerGroupDescribeResponseGroupMember) int {
			return cmp.Compare(a.MemberID, b.MemberID)
		})
		for _, m := range g.Members {
			for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
				slices.Sort(t.Partitions)
			}
		}
	}
	return resp
}

func consumerDescribeScenario(c *client) {
	t, g := c.topic("t", 4), c.name("g")
	c.settle()
	describe := func(step, group string) { c.note(step, c.describeConsumers(group)) }
	a := c.after("", with(arrive(g, "a", t.name), func(r beat) { r.InstanceID, r.RackID = new("one"), new("east") }))
	describe("stable", g)
	b := c.after("", arrive(g, "b", t.name))
	c.after("", a.quiet())
	describe("reconciling", g)
	c.step("as a classic group", &kmsg.DescribeGroupsRequest{Groups: []string{g}})
	c.after("", a.owning(t, 0, 1))
	c.after("", b.at(-1).quiet())
	describe("assigning", g)
	c.after("", with(a.at(-2).quiet(), func(r beat) { r.InstanceID = new("one") }))
	describe("away", g)
	c.step("dismissed", &kmsg.LeaveGroupRequest{Group: g, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("one")}}})
	describe("empty", g)
	describe("unknown", c.name("none"))
	describe("no group name", "")
	describe("classic", c.stable("classic").group)
}
