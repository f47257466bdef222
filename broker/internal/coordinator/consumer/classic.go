package consumer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

// While consumers change protocols one by one, a group has classic members too. Such a member never leads, and its generation is
// its epoch. It is told to join again whenever it has something to do. Its JoinGroup says what it owns, and its SyncGroup assigns.

// Classic is a member of the classic protocol, as it joins or as a group is converted.
type Classic struct {
	ID, Instance                     string
	Client                           Client
	SessionTimeout, RebalanceTimeout time.Duration
	// Protocols has at least one, and the most preferred first.
	Protocols []Protocol
	// Assignment is only for a conversion.
	Assignment []byte
}

func (c Classic) subscription() (embedded.Subscription, bool) {
	return embedded.ReadSubscription(c.Protocols[0].Metadata)
}

func (c Classic) profile(s embedded.Subscription) profile {
	return profile{
		id:               c.ID,
		instance:         c.Instance,
		rack:             s.Rack,
		client:           c.Client,
		rebalanceTimeout: c.RebalanceTimeout,
		named:            sortedSet(s.Topics),
		protocols:        c.Protocols,
		sessionTimeout:   c.SessionTimeout,
	}
}

// Accepts reports whether the classic members could agree on a protocol with one that offers these, should the group go back.
func (g *Group) Accepts(protocolType string, offered []Protocol) bool {
	common := func(p Protocol) bool {
		for _, mem := range g.members {
			if mem.classic() && !mem.supports(p.Name) {
				return false
			}
		}
		return true
	}
	return protocolType == embedded.ProtocolType && slices.ContainsFunc(offered, common)
}

func (p profile) supports(name string) bool {
	return slices.ContainsFunc(p.protocols, func(offered Protocol) bool { return offered.Name == name })
}

// Join returns the generation of a member whose protocols the group Accepts. With newID it takes its instance over from any other.
func (g *Group) Join(now time.Time, c Classic, newID bool) (generation int32, _ *kerr.Error) {
	subscription, readable := c.subscription()
	if !readable {
		return 0, kerr.InconsistentGroupProtocol
	}
	if c.Instance != "" && !newID {
		if _, refusal := g.identify(c.ID, c.Instance); refusal != nil {
			return 0, refusal.Code
		}
	}
	said := c.profile(subscription)
	mem, refusal := g.enrol(g.members[said.Key()], said)
	if refusal != nil {
		return 0, refusal.Code
	}
	g.heard(now, mem)
	g.refresh(now)
	g.reconcile(now, mem, mem.epoch, g.resolve(subscription.Owned))
	mem.answerBy = g.timer(now, mem.rebalanceTimeout)
	return mem.epoch, nil
}

// resolve gives partitions their topics' ids.
func (g *Group) resolve(byName embedded.Partitions) report {
	resolved := report{}
	for name, indexes := range byName {
		e := g.extentOf(name)
		for _, index := range indexes {
			if index >= 0 && int(index) < e.partitions {
				resolved[ids.Partition{Topic: e.id, Index: index}] = true
			}
		}
	}
	return resolved
}

// classicSender finds the classic member that sent a request, which must be of its present generation.
func (g *Group) classicSender(id string, instance *string, generation int32) (*Member, *kerr.Error) {
	mem, refusal := g.identify(id, fields.Text(instance))
	switch {
	case refusal != nil:
		return nil, refusal.Code
	case !mem.classic():
		return nil, kerr.UnknownMemberID
	case generation != mem.epoch:
		return nil, kerr.IllegalGeneration
	}
	return mem, nil
}

// Sync answers a SyncGroup request, with what the member's last JoinGroup has brought it.
func (g *Group) Sync(now time.Time, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	mem, err := g.classicSender(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
	}
	protocol := mem.protocols[0].Name
	otherType := req.ProtocolType != nil && *req.ProtocolType != embedded.ProtocolType
	otherProtocol := req.Protocol != nil && !mem.supports(*req.Protocol)
	behind := mem.epoch < g.epochs.Assignment && len(mem.revoking) == 0
	switch {
	case otherType || otherProtocol:
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.InconsistentGroupProtocol.Code}
	case behind:
		return &kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code}
	}
	g.heard(now, mem)
	mem.answerBy = time.Time{}
	return &kmsg.SyncGroupResponse{ProtocolType: new(embedded.ProtocolType), Protocol: &protocol, MemberAssignment: g.embed(mem)}
}

// embed is what is assigned to a classic member, in the version of its subscription.
func (g *Group) embed(mem *Member) []byte {
	subscription, _ := embedded.ReadSubscription(mem.protocols[0].Metadata) // It was read when the member came.
	a := embedded.Assignment{Version: subscription.Version, Partitions: embedded.Partitions{}}
	for name, indexes := range g.named(mem.assigned.sorted()) {
		a.Partitions[name] = indexes
	}
	return a.Encode()
}

// ClassicHeartbeat returns the outcome of a Heartbeat request.
func (g *Group) ClassicHeartbeat(now time.Time, req *kmsg.HeartbeatRequest) *kerr.Error {
	mem, err := g.classicSender(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.heard(now, mem)
	g.refresh(now)
	if !g.mustRejoin(mem) {
		return nil
	}
	if mem.answerBy.IsZero() {
		mem.answerBy = g.timer(now, mem.rebalanceTimeout)
	}
	return kerr.RebalanceInProgress
}

// mustRejoin lets a member wait until all its partitions are free, since an eager one stops reading each time that it joins.
func (g *Group) mustRejoin(mem *Member) bool {
	if mem.epoch != g.epochs.Assignment || len(mem.revoking) > 0 {
		return true
	}
	heldByAnother := func(p ids.Partition) bool { return g.holders[p] != nil && g.holders[p] != mem }
	return !g.reconciled(mem) && !slices.ContainsFunc(mem.target, heldByAnother)
}

// Dismiss removes a member of either protocol, for LeaveGroup. An operator can name a static member by its instance alone.
func (g *Group) Dismiss(id, instance string) *kerr.Error {
	if static := g.members[Key{Static: true, Name: instance}]; static != nil && id == "" {
		id = static.id
	}
	mem, refusal := g.identify(id, instance)
	if refusal != nil {
		return refusal.Code
	}
	g.remove(mem)
	return nil
}
