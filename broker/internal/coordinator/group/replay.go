package group

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// Replay applies one record of the log, and keeps none of its bytes.
func (m *Machine) Replay(r record.Record) error {
	version := versionOf(r.Key)
	if version == memberKeyVersion {
		return m.replayMember(r)
	}
	if r.Value != nil && versionOf(r.Value) != valueVersion {
		return errors.New("its value has an unknown version; a newer ebb may have written it")
	}
	switch version {
	case offsetKeyVersion:
		return m.replayOffset(r)
	case groupKeyVersion:
		return m.replayGroup(r)
	case pendingKeyVersion:
		return m.replayPending(r)
	}
	return fmt.Errorf("its key has the unknown version %d; a newer ebb may have written it", version)
}

// versionOf reads the version with which a key or a value starts.
func versionOf(data []byte) int16 {
	r := kbin.Reader{Src: data}
	return r.Int16()
}

// replayed returns a group. Its offsets can come first in the log, and may be all there is.
func (m *Machine) replayed(name string) *group {
	g := m.groups[name]
	if g == nil {
		g = newGroup(m.env, m.out, name, time.Time{})
		m.groups[name] = g
	}
	return g
}

func (m *Machine) replayOffset(r record.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	at := place{key.Topic, key.Partition}
	if r.Value == nil {
		if g := m.groups[key.Group]; g != nil {
			g.offsets.topics.remove(at)
		}
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	m.replayed(key.Group).offsets.topics.set(at, value.TopicID, commitOf(value))
	return nil
}

func (m *Machine) replayPending(r record.Record) error {
	key := kbin.Reader{Src: r.Key}
	key.Int16()
	s := spot{group: key.String(), place: place{topic: key.String(), partition: key.Int32()}}
	p := pending{producer: key.Int64()}
	if err := key.Complete(); err != nil {
		return err
	}
	if r.Value == nil {
		m.pending.remove(s, p.producer)
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	p.topic = value.TopicID
	p.commit = commitOf(value)
	field := tagged(value.UnknownTags, tagTransaction)
	p.epoch = field.Int16()
	p.serial = record.Serial{Coordinator: ids.Epoch(field.Int32()), Number: field.Int64()}
	m.replayed(s.group)
	m.pending.put(s, p)
	return field.Complete()
}

func commitOf(value kmsg.OffsetCommitValue) commit {
	c := commit{
		offset:   ids.Offset(value.Offset),
		epoch:    ids.Epoch(value.LeaderEpoch),
		metadata: value.Metadata,
		at:       time.UnixMilli(value.CommitTimestamp),
	}
	field := tagged(value.UnknownTags, tagExpires)
	expires := field.Int64()
	if field.Ok() {
		c.expires = time.UnixMilli(expires)
	}
	return c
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
	g := newGroup(m.env, m.out, key.Group, time.UnixMilli(value.CurrentStateTimestamp))
	if err := g.restore(value); err != nil {
		return err
	}
	g.offsets = m.replayed(key.Group).offsets
	m.groups[key.Group] = g
	return nil
}

// restore fills a new group from its record.
func (g *group) restore(value kmsg.GroupMetadataValue) error {
	field := tagged(value.UnknownTags, tagPhase)
	g.phase = phase(field.Int8())
	if !field.Ok() || g.phase > stable {
		return fmt.Errorf("group %q is in no known phase", g.name)
	}
	g.inherited = true
	g.protocolType = value.ProtocolType
	g.generation = value.Generation
	g.protocol = fields.Text(value.Protocol)
	g.leader = fields.Text(value.Leader)
	if field := tagged(value.UnknownTags, tagAssignmentEpoch); len(field.Src) > 0 {
		g.assignmentEpoch = field.Int32()
		g.consumers = consumer.Load(g.env, g.epochs(), nil) // Start adds the members.
		return field.Complete()
	}
	for _, stored := range value.Members {
		mem, err := restoreMember(stored)
		if err != nil {
			return err
		}
		mem.owesSync = g.phase == completing
		g.add(mem)
	}
	return nil
}

func restoreMember(value kmsg.GroupMetadataValueMember) (*member, error) {
	mem := &member{
		id:               value.MemberID,
		instance:         fields.Text(value.InstanceID),
		client:           Client{ID: value.ClientID, Host: value.ClientHost},
		sessionTimeout:   fields.Millis(value.SessionTimeoutMillis),
		rebalanceTimeout: fields.Millis(value.RebalanceTimeoutMillis),
		assignment:       value.Assignment,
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
