package group

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// The records are laid out as in Kafka's own offsets topic, so that tools which
// read that topic can read this one. Keys and values start with their version;
// a key's says which kind of record it is.
const (
	offsetKeyVersion = 1
	groupKeyVersion  = 2
	valueVersion     = 4
)

// What Kafka does not store goes into tagged fields, which other readers skip.
// Kafka numbers its own from 0.
const (
	tagExpires   = 1000 // of an offset: milliseconds since 1970
	tagPhase     = 1000 // of a group: so that a rebalance survives a move
	tagProtocols = 1000 // of a member: all that it offered, so that a move changes no vote
)

func offsetTombstone(group, topic string, partition int32) record.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: topic, Partition: partition}
	return record.Record{Key: key.AppendTo(nil)}
}

func offsetRecord(group, topic string, id ids.Topic, partition int32, c commit) record.Record {
	value := kmsg.OffsetCommitValue{
		Version: valueVersion, Offset: int64(c.offset), LeaderEpoch: int32(c.epoch),
		Metadata: c.metadata, CommitTimestamp: c.at.UnixMilli(), TopicID: id,
	}
	if !c.expires.IsZero() {
		value.UnknownTags.Set(tagExpires, kbin.AppendInt64(nil, c.expires.UnixMilli()))
	}
	r := offsetTombstone(group, topic, partition)
	r.Value = value.AppendTo(nil)
	return r
}

// groupRecord is a tombstone if g is nil.
func groupRecord(name string, g *group) record.Record {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: name}
	r := record.Record{Key: key.AppendTo(nil)}
	if g == nil {
		return r
	}
	value := kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: g.protocolType, Generation: g.generation,
		Protocol: nullable(g.protocol), Leader: nullable(g.leader), CurrentStateTimestamp: g.since.UnixMilli(),
	}
	value.UnknownTags.Set(tagPhase, []byte{byte(g.phase)})
	for _, mem := range g.members {
		if !mem.newcomer {
			value.Members = append(value.Members, mem.stored(g.protocol))
		}
	}
	r.Value = value.AppendTo(nil)
	return r
}

func (mem *member) stored(chosen string) kmsg.GroupMetadataValueMember {
	value := kmsg.GroupMetadataValueMember{
		MemberID: mem.id, InstanceID: nullable(mem.instance), ClientID: mem.client.ID, ClientHost: mem.client.Host,
		RebalanceTimeoutMillis: int32(mem.rebalanceTimeout.Milliseconds()),
		SessionTimeoutMillis:   int32(mem.sessionTimeout.Milliseconds()),
		Subscription:           mem.metadata(chosen), Assignment: mem.assignment,
	}
	var protocols []byte
	for _, p := range mem.protocols {
		// Null stands for the subscription, which most protocols of a member share.
		var metadata []byte
		if !bytes.Equal(p.Metadata, value.Subscription) {
			metadata = append([]byte{}, p.Metadata...)
		}
		protocols = kbin.AppendNullableBytes(kbin.AppendString(protocols, p.Name), metadata)
	}
	value.UnknownTags.Set(tagProtocols, protocols)
	return value
}

// Replay applies one record of the log, and keeps none of its bytes.
func (m *Machine) Replay(r record.Record) error {
	key := kbin.Reader{Src: r.Key}
	version := key.Int16()
	if r.Value != nil {
		if value := (kbin.Reader{Src: r.Value}); value.Int16() != valueVersion {
			return errors.New("its value has an unknown version; a newer ebb may have written it")
		}
	}
	switch version {
	case offsetKeyVersion:
		return m.replayOffset(r)
	case groupKeyVersion:
		return m.replayGroup(r)
	}
	return fmt.Errorf("its key has the unknown version %d; a newer ebb may have written it", version)
}

// replayed returns a group. Its offsets can come first in the log, and may be all there is.
func (m *Machine) replayed(name string) *group {
	g := m.groups[name]
	if g == nil {
		g = newGroup(name, time.Time{})
		m.groups[name] = g
	}
	return g
}

func (m *Machine) replayOffset(r record.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	if r.Value == nil {
		if g := m.groups[key.Group]; g != nil {
			g.removeOffset(key.Topic, key.Partition)
		}
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	c := commit{
		offset: ids.Offset(value.Offset), epoch: ids.Epoch(value.LeaderEpoch),
		metadata: value.Metadata, at: time.UnixMilli(value.CommitTimestamp),
	}
	field := tagged(value.UnknownTags, tagExpires)
	if expires := field.Int64(); field.Ok() {
		c.expires = time.UnixMilli(expires)
	}
	m.replayed(key.Group).setOffset(key.Topic, value.TopicID, key.Partition, c)
	return nil
}

func (m *Machine) replayGroup(r record.Record) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	if r.Value == nil {
		delete(m.groups, key.Group)
		return nil
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(bytes.Clone(r.Value)); err != nil {
		return err
	}
	g := newGroup(key.Group, time.UnixMilli(value.CurrentStateTimestamp))
	field := tagged(value.UnknownTags, tagPhase)
	if g.phase = phase(field.Int8()); !field.Ok() || g.phase > stable {
		return fmt.Errorf("group %q is in no known phase", key.Group)
	}
	g.protocolType, g.generation = value.ProtocolType, value.Generation
	g.protocol, g.leader = text(value.Protocol), text(value.Leader)
	for _, stored := range value.Members {
		mem, err := restoreMember(stored)
		if err != nil {
			return err
		}
		mem.owesSync = g.phase == completing
		g.add(mem)
	}
	g.topics = m.replayed(key.Group).topics
	m.groups[key.Group] = g
	return nil
}

func restoreMember(value kmsg.GroupMetadataValueMember) (*member, error) {
	mem := &member{
		id: value.MemberID, instance: text(value.InstanceID), client: Client{value.ClientID, value.ClientHost},
		sessionTimeout: millis(value.SessionTimeoutMillis), rebalanceTimeout: millis(value.RebalanceTimeoutMillis),
		assignment: value.Assignment,
	}
	field := tagged(value.UnknownTags, tagProtocols)
	for len(field.Src) > 0 && field.Ok() {
		p := protocol{Name: field.String(), Metadata: field.NullableBytes()}
		if p.Metadata == nil {
			p.Metadata = value.Subscription
		}
		mem.protocols = append(mem.protocols, p)
	}
	return mem, field.Complete()
}

// tagged returns a reader of one tagged field, which is empty if that is missing.
func tagged(tags kmsg.Tags, tag uint32) *kbin.Reader {
	var field kbin.Reader
	tags.Each(func(key uint32, value []byte) {
		if key == tag {
			field.Src = value
		}
	})
	return &field
}
