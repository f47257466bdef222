package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/internal/record"
)

// Each member of a group of the consumer protocol has a record of its own, so that a rebalance writes only those that it touches.
// They count only while the group's record says that it is of that protocol. So a conversion takes effect with one record.

// memberKeyVersion is ebb's own. Such a key has the group, and a consumer.Key.
const memberKeyVersion = 1001

// recordsOf brings the log up to date with one group. If a crash leaves only the first few, they load all the same.
func (m *Machine) recordsOf(name string) []record.Record {
	g := m.ofConsumers(name)
	var members, own []record.Record
	for _, key := range slices.SortedFunc(maps.Keys(m.out.members[name]), consumer.Key.Compare) {
		r := record.Record{Key: memberKey(name, key)}
		if g != nil && g.consumers.Member(key) != nil {
			r.Value = g.consumers.Member(key).Encode()
		}
		members = append(members, r)
	}
	if m.out.changed[name] {
		own = append(own, groupRecord(name, m.groups[name]))
	}
	if g == nil {
		return append(own, members...)
	}
	return append(members, own...)
}

func memberKey(group string, key consumer.Key) []byte {
	b := kbin.AppendInt16(nil, memberKeyVersion)
	b = kbin.AppendString(b, group)
	b = kbin.AppendBool(b, key.Static)
	return kbin.AppendCompactString(b, key.Name)
}

func (m *Machine) replayMember(r record.Record) error {
	in := kbin.Reader{Src: r.Key}
	in.Int16()
	name := in.String()
	key := consumer.Key{Static: in.Bool(), Name: in.CompactString()}
	if err := in.Complete(); err != nil {
		return err
	}
	if r.Value == nil {
		delete(m.replaying[name], key)
		return nil
	}
	mem, err := consumer.DecodeMember(r.Value)
	if err != nil {
		return err
	}
	if m.replaying[name] == nil {
		m.replaying[name] = map[consumer.Key]*consumer.Member{}
	}
	m.replaying[name][key] = mem
	return nil
}

// loadMembers ends a replay. The records of members without a group are what a crash has left of a conversion, and are deleted.
func (m *Machine) loadMembers() {
	for name, members := range m.replaying {
		g := m.ofConsumers(name)
		if g == nil {
			m.out.markMembers(name, slices.Collect(maps.Keys(members)))
			continue
		}
		g.consumers = consumer.Load(m.env, g.epochs(), slices.Collect(maps.Values(members)))
	}
	m.replaying = nil
}
