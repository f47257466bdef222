package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
	"github.com/ebb/ebb/internal/ids"
)

// groupOffice is the office of the coordinator of groups, and its group.Env.
type groupOffice struct{ *coordinator[*group.Machine] }

func (p *process) coordinatingGroups(journal *ledger) *coordinator[*group.Machine] {
	return takeSeat(p, journal, &p.groups, func(c *coordinator[*group.Machine]) office[*group.Machine] { return groupOffice{c} })
}

// serveBeat stands in for Coordinator.beat.
func (p *process) serveBeat(journal *ledger, req *kmsg.ConsumerGroupHeartbeatRequest, answer func(reply)) {
	if refusal := consumer.Check(req); refusal != nil {
		p.w.fail("a consumer's heartbeat is well-formed", "%s", refusal.Why)
	}
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	try := func(m *group.Machine, now time.Time, _ statemachine.Ticket) progress {
		var ahead bool
		resp, ahead = m.ConsumerHeartbeat(now, consumer.Beat{ConsumerGroupHeartbeatRequest: req})
		if ahead || req.MemberEpoch == consumer.Joining {
			return awaitsCommit
		}
		return awaitsNothing
	}
	grant := func() { answer(reply{beat: resp}) }
	light := req.MemberEpoch != consumer.Joining
	p.coordinatingGroups(journal).submit(&petition[*group.Machine]{try: try, grant: grant, answer: answer, light: light})
}

func (p *process) serveCommit(journal *ledger, req *kmsg.OffsetCommitRequest, answer func(reply)) {
	var resp *kmsg.OffsetCommitResponse
	try := func(m *group.Machine, now time.Time, _ statemachine.Ticket) progress {
		resp = m.Commit(now, req)
		return awaitsCommit
	}
	grant := func() { answer(reply{commit: resp}) }
	p.coordinatingGroups(journal).submit(&petition[*group.Machine]{try: try, grant: grant, answer: answer})
}

func (c groupOffice) newMachine() *group.Machine { return group.New(c) }

func (c groupOffice) tookOver() {
	w := c.host.w
	switch d := c.machine.DescribeConsumers(groupName); {
	case len(d.Members) == 0:
	case w.calm:
		w.counts[calmGroupMoves]++
	case d.State != "Stable":
		w.counts[inheritedRebalances]++
	}
}

func (c groupOffice) tick() {
	before := len(c.machine.DescribeConsumers(groupName).Members)
	c.machine.Tick(c.host.monotonic())
	c.host.w.counts[expiredMembers] += before - len(c.machine.DescribeConsumers(groupName).Members)
}

func (groupOffice) dispatch() {}

func (c groupOffice) Topic(name string) (ids.Topic, int) {
	if t := c.host.core.State().Topic(name); t != nil {
		return t.ID, len(t.Partitions)
	}
	return ids.Topic{}, 0
}

func (c groupOffice) TopicName(id ids.Topic) string {
	if t := c.host.core.State().TopicByID(id); t != nil {
		return t.Name
	}
	return ""
}

func (c groupOffice) Revision() uint64 { return c.host.core.State().Index }

func (c groupOffice) Deleted(id ids.Topic) bool {
	return slices.Contains(c.host.core.State().Deleted, id)
}

// LeaderEpochs counts only for classic groups.
func (groupOffice) LeaderEpochs(string) int64 { return 0 }

func (c groupOffice) SessionTimeout() time.Duration { return c.host.w.session() }

func (c groupOffice) OffsetRetention() time.Duration {
	return c.host.core.State().Settings.OffsetsRetention
}

func (c groupOffice) Unique() string { return fmt.Sprint(c.host.w.unique()) }
