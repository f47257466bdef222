package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/embedded"
)

// A group is of the consumer protocol from when the first such member joins until only classic ones are left, or one joins it while
// it is empty. Its offsets stay, and its epoch goes on from its generation. The group's own record says which kind it is.

// joinFirstConsumer creates or converts a group, unless its newcomer is refused.
func (m *Machine) joinFirstConsumer(now time.Time, b consumer.Beat) *kmsg.ConsumerGroupHeartbeatResponse {
	g, existed := m.groups[b.Group]
	if !existed {
		var err *kerr.Error
		g, err = m.create(b.Group)
		if err != nil {
			return (&consumer.Refusal{Code: err}).Response()
		}
	}
	consumers, refusal := g.asConsumers(now)
	if refusal != nil {
		return refusal.Response()
	}
	resp, _ := consumers.Heartbeat(now, b)
	switch {
	case resp.ErrorCode == 0:
		g.becomeConsumers(consumers)
	case !existed:
		delete(m.groups, b.Group)
	}
	return resp
}

// asConsumers changes nothing. It leaves out the members that are in no generation yet, which own nothing and will join again.
func (g *group) asConsumers(now time.Time) (*consumer.Group, *consumer.Refusal) {
	if g.opaque() {
		return nil, consumer.Unconvertible("they are not consumers")
	}
	var members []consumer.Classic
	for _, mem := range g.members {
		if !mem.newcomer {
			members = append(members, mem.asClassic(mem.preferring(g.protocol)))
		}
	}
	return consumer.FromClassic(g.env, now, g.generation, members)
}

// preferring returns the member's protocols with one of them first.
func (mem *member) preferring(name string) []protocol {
	others := slices.DeleteFunc(slices.Clone(mem.protocols), func(p protocol) bool { return p.Name == name })
	if len(others) == len(mem.protocols) {
		return others
	}
	return append([]protocol{{Name: name, Metadata: mem.metadata(name)}}, others...)
}

func (mem *member) asClassic(protocols []protocol) consumer.Classic {
	return consumer.Classic{
		ID:               mem.id,
		Instance:         mem.instance,
		Client:           mem.client,
		SessionTimeout:   mem.sessionTimeout,
		RebalanceTimeout: mem.rebalanceTimeout,
		Protocols:        protocols,
		Assignment:       mem.assignment,
	}
}

func (g *group) becomeConsumers(consumers *consumer.Group) {
	for _, mem := range g.members {
		g.out.refuseJoin(mem, kerr.RebalanceInProgress)
		g.out.refuseSync(mem, kerr.RebalanceInProgress)
	}
	g.startOver(0)
	g.consumers = consumers
}

// startOver leaves an empty classic group with the same offsets.
func (g *group) startOver(generation int32) {
	if g.consumers != nil {
		g.out.markMembers(g.name, g.consumers.Keys())
	}
	offsets := g.offsets
	*g = *newGroup(g.env, g.out, g.name, g.env.Stamp())
	g.offsets = offsets
	g.generation = generation
	g.protocolType = embedded.ProtocolType
	g.markChanged()
}

// convertBackIfDue gives a group of classic members its own protocol again, and has them rebalance by their own assignor.
func (g *group) convertBackIfDue(now time.Time) {
	generation, classics := g.consumers.ToClassic()
	var members []*member
	size, assigned := 0, 0
	for _, c := range classics {
		mem := &member{
			id:               c.ID,
			instance:         c.Instance,
			client:           c.Client,
			sessionTimeout:   c.SessionTimeout,
			rebalanceTimeout: c.RebalanceTimeout,
			protocols:        c.Protocols,
			assignment:       c.Assignment,
		}
		members = append(members, mem)
		size += mem.size()
		assigned += len(mem.assignment)
	}
	fitsOneRecord := size <= maxMemberBytes && assigned <= maxAssignmentBytes
	if len(members) == 0 || !fitsOneRecord {
		return
	}
	g.startOver(generation)
	for _, mem := range members {
		g.add(mem)
		mem.heard(now)
	}
	g.protocol = g.vote()
	g.prepare(now)
}
