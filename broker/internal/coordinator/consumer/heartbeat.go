package consumer

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/assignor"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

const (
	// firstWithOwnID is the version from which a member picks its id.
	firstWithOwnID = 1
	// unchangedTimeout stands for a rebalance timeout that is left out.
	unchangedTimeout = -1
)

// Beat is a ConsumerGroupHeartbeat request, with what the coordinator has found out about it.
type Beat struct {
	*kmsg.ConsumerGroupHeartbeatRequest
	Client Client
	// Matched is what Pattern matches now, sorted. It counts only if that is the member's pattern.
	Pattern string
	Matched []string
}

// Check returns why no group would take a request, or nil.
func Check(req *kmsg.ConsumerGroupHeartbeatRequest) *Refusal {
	joins := req.MemberEpoch == Joining
	invalid := func(why string) *Refusal { return &Refusal{Code: kerr.InvalidRequest, Why: why} }
	switch {
	case req.Group == "":
		return invalid("the group id is empty")
	case req.MemberID == "" && (req.Version >= firstWithOwnID || !joins):
		return invalid("the member id is empty")
	case req.InstanceID != nil && *req.InstanceID == "":
		return invalid("the instance id is empty")
	case req.RackID != nil && *req.RackID == "":
		return invalid("the rack is empty")
	case max(len(req.MemberID), len(fields.Text(req.InstanceID)), len(fields.Text(req.RackID))) > maxTextBytes:
		return refuse(kerr.InvalidRequest, "a member id, instance id or rack has at most %d bytes", maxTextBytes)
	case slices.ContainsFunc(req.SubscribedTopicNames, func(name string) bool { return len(name) > maxTextBytes }):
		return refuse(kerr.InvalidRequest, "a subscribed topic's name has at most %d bytes", maxTextBytes)
	case req.MemberEpoch < away:
		return refuse(kerr.InvalidRequest, "there is no member epoch %d", req.MemberEpoch)
	case req.MemberEpoch == away && req.InstanceID == nil:
		return invalid("a member that is to come back must name its instance")
	case req.RebalanceTimeoutMillis < unchangedTimeout || joins && req.RebalanceTimeoutMillis == unchangedTimeout:
		return invalid("the rebalance timeout is missing or negative")
	case joins && (req.Topics == nil || len(req.Topics) > 0):
		return invalid("a member that joins must report that it owns no partitions")
	case joins && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return invalid("a member that joins must name its topics, or give a regular expression")
	case req.ServerAssignor != nil && !slices.Contains(assignor.Names(), *req.ServerAssignor):
		return refuse(kerr.UnsupportedAssignor, "there is no assignor %.100q; there are %s",
			*req.ServerAssignor, strings.Join(assignor.Names(), " and "))
	}
	return nil
}

// Pattern is the regular expression that a member has subscribed with. It is empty if there is none.
func (g *Group) Pattern(memberID string) string {
	if mem := g.byID[memberID]; mem != nil {
		return mem.pattern
	}
	return ""
}

// Heartbeat answers a request that has passed Check. With news, the answer must wait until the group's changes are committed.
func (g *Group) Heartbeat(now time.Time, b Beat) (resp *kmsg.ConsumerGroupHeartbeatResponse, news bool) {
	if b.MemberEpoch < Joining {
		return g.leave(now, b), true
	}
	owned := reportOf(b.Topics)
	mem, refusal := g.admit(now, b, owned)
	if refusal != nil {
		return refusal.Response(), false
	}
	g.heard(now, mem)
	g.refresh(now)
	g.reconcile(now, mem, b.MemberEpoch, owned)

	resp = &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID:                new(mem.id),
		MemberEpoch:             mem.epoch,
		HeartbeatIntervalMillis: int32(g.interval(mem).Milliseconds()),
	}
	if !mem.told || b.full() {
		resp.Assignment = assignmentOf(mem)
		mem.told = true
	}
	return resp, g.changed[mem.Key()] || resp.Assignment != nil || mem.epoch != b.MemberEpoch
}

// full reports whether a request leaves nothing out, as one does that joins or follows an error.
func (b Beat) full() bool {
	subscribes := b.SubscribedTopicNames != nil || b.SubscribedTopicRegex != nil
	return b.RebalanceTimeoutMillis != unchangedTimeout && subscribes && b.Topics != nil
}

// admit returns the member that a heartbeat is from, with its profile brought up to date.
func (g *Group) admit(now time.Time, b Beat, owned report) (*Member, *Refusal) {
	if b.MemberEpoch == Joining {
		return g.welcome(b)
	}
	mem, refusal := g.identify(b.MemberID, fields.Text(b.InstanceID))
	switch {
	case refusal != nil:
		return nil, refusal
	case mem.classic():
		return nil, UnknownMember()
	case b.MemberEpoch != mem.epoch && !mem.mayHaveLostAnswer(b.MemberEpoch, owned):
		return nil, refuse(kerr.FencedMemberEpoch, "the member's epoch is %d, and not %d", mem.epoch, b.MemberEpoch)
	}
	mem.told = mem.told && b.MemberEpoch == mem.epoch
	said := b.amend(mem.profile)
	if said.pattern == mem.pattern && !slices.Equal(said.matched, mem.matched) {
		g.gather(now)
	}
	return g.enrol(mem, said)
}

// welcome takes a member that owns nothing. It may be known, or follow an earlier process of its instance.
func (g *Group) welcome(b Beat) (*Member, *Refusal) {
	said := b.amend(profile{id: b.MemberID, instance: fields.Text(b.InstanceID)})
	if said.id == "" {
		said.id = g.env.Unique()
	}
	mem := g.members[said.Key()]
	// A classic member never says that it has gone.
	inUse := mem != nil && mem.id != said.id && mem.epoch != away && !mem.classic()
	if inUse {
		return nil, refuse(kerr.UnreleasedInstanceID, "another member has this instance id, and has not left")
	}
	mem, refusal := g.enrol(mem, said)
	if refusal == nil {
		mem.answerBy = time.Time{}
	}
	return mem, refusal
}

// amend returns a profile with what the request says. A field that is null has not changed.
func (b Beat) amend(p profile) profile {
	p.client = b.Client
	if b.RackID != nil {
		p.rack = *b.RackID
	}
	if b.RebalanceTimeoutMillis != unchangedTimeout {
		p.rebalanceTimeout = fields.Millis(b.RebalanceTimeoutMillis)
	}
	if b.ServerAssignor != nil {
		p.assignor = *b.ServerAssignor
	}
	if b.SubscribedTopicNames != nil {
		p.named = sortedSet(b.SubscribedTopicNames)
	}
	if b.SubscribedTopicRegex != nil {
		p.pattern = *b.SubscribedTopicRegex
	}
	if b.Pattern == p.pattern {
		p.matched = b.Matched
	}
	return p
}

// mayHaveLostAnswer reports whether the member can have missed the rise of its epoch, and has done no harm meanwhile.
func (mem *Member) mayHaveLostAnswer(shown int32, owned report) bool {
	if shown != mem.confirmed || mem.epoch == away {
		return false
	}
	for p := range owned {
		if _, holds := mem.grantOf(p); !holds {
			return false
		}
	}
	return true
}

func (g *Group) leave(now time.Time, b Beat) *kmsg.ConsumerGroupHeartbeatResponse {
	mem, refusal := g.identify(b.MemberID, fields.Text(b.InstanceID))
	switch {
	case refusal != nil:
		return refusal.Response()
	case mem.classic():
		return UnknownMember().Response()
	case b.MemberEpoch == leaving:
		g.remove(mem)
	default:
		mem.epoch = away
		g.vacate(mem)
		g.heard(now, mem)
		g.markChanged(mem)
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: new(mem.id), MemberEpoch: b.MemberEpoch}
}

// interval is when a member is to send its next heartbeat. One that has dropped its partitions says so unasked.
func (g *Group) interval(mem *Member) time.Duration {
	if g.epochs.Group > g.epochs.Assignment || len(mem.revoking) == 0 && !g.reconciled(mem) {
		return waitingInterval
	}
	return beatInterval
}

func reportOf(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) report {
	if topics == nil {
		return nil
	}
	owned := report{}
	for _, t := range topics {
		for _, index := range t.Partitions {
			owned[ids.Partition{Topic: t.TopicID, Index: index}] = true
		}
	}
	return owned
}

func assignmentOf(mem *Member) *kmsg.ConsumerGroupHeartbeatResponseAssignment {
	a := &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
	for id, indexes := range byTopic(mem.assigned.sorted()) {
		a.Topics = append(a.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: indexes})
	}
	return a
}
