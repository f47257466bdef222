package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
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
	// pendingKeyVersion is ebb's own, and far from Kafka's. Such a key is an offset's, followed by the producer's id.
	pendingKeyVersion = 1000
)

// What Kafka does not store goes into tagged fields, which other readers skip.
// Kafka numbers its own from 0.
const (
	// tagExpires holds when an offset expires, in milliseconds since 1970.
	tagExpires = 1000
	// tagTransaction holds, for a pending offset, the producer's epoch and the transaction's serial.
	tagTransaction = 1001
	// tagPhase holds a group's phase, so that a rebalance survives a move.
	tagPhase = 1000
	// tagAssignmentEpoch marks a group of the consumer protocol, whose generation is its epoch.
	tagAssignmentEpoch = 1001
	// tagProtocols holds all that a member offered, so that a move changes no vote.
	tagProtocols = 1000
)

func offsetTombstone(group string, at place) record.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: at.topic, Partition: at.partition}
	return record.Record{Key: key.AppendTo(nil)}
}

func offsetRecord(group string, at place, topic ids.Topic, c commit) record.Record {
	value := offsetValue(topic, c)
	r := offsetTombstone(group, at)
	r.Value = value.AppendTo(nil)
	return r
}

func pendingTombstone(s spot, producer int64) record.Record {
	key := kbin.AppendInt16(nil, pendingKeyVersion)
	key = kbin.AppendString(key, s.group)
	key = kbin.AppendString(key, s.topic)
	key = kbin.AppendInt32(key, s.partition)
	return record.Record{Key: kbin.AppendInt64(key, producer)}
}

func pendingRecord(s spot, p pending) record.Record {
	field := kbin.AppendInt16(nil, p.epoch)
	field = kbin.AppendInt32(field, int32(p.serial.Coordinator))
	field = kbin.AppendInt64(field, p.serial.Number)
	value := offsetValue(p.topic, p.commit)
	value.UnknownTags.Set(tagTransaction, field)
	r := pendingTombstone(s, p.producer)
	r.Value = value.AppendTo(nil)
	return r
}

func offsetValue(topic ids.Topic, c commit) kmsg.OffsetCommitValue {
	value := kmsg.OffsetCommitValue{
		Version:         valueVersion,
		Offset:          int64(c.offset),
		LeaderEpoch:     int32(c.epoch),
		Metadata:        c.metadata,
		CommitTimestamp: c.at.UnixMilli(),
		TopicID:         topic,
	}
	if !c.expires.IsZero() {
		value.UnknownTags.Set(tagExpires, kbin.AppendInt64(nil, c.expires.UnixMilli()))
	}
	return value
}

// groupRecord is a tombstone if g is nil.
func groupRecord(name string, g *group) record.Record {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: name}
	r := record.Record{Key: key.AppendTo(nil)}
	if g == nil {
		return r
	}
	value := kmsg.GroupMetadataValue{
		Version:               valueVersion,
		ProtocolType:          g.protocolType,
		Generation:            g.generation,
		Protocol:              fields.Nullable(g.protocol),
		Leader:                fields.Nullable(g.leader),
		CurrentStateTimestamp: g.since.UnixMilli(),
	}
	value.UnknownTags.Set(tagPhase, []byte{byte(g.phase)})
	if g.consumers != nil {
		value.UnknownTags.Set(tagAssignmentEpoch, kbin.AppendInt32(nil, g.assignmentEpoch))
	}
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
		MemberID:               mem.id,
		InstanceID:             fields.Nullable(mem.instance),
		ClientID:               mem.client.ID,
		ClientHost:             mem.client.Host,
		RebalanceTimeoutMillis: int32(mem.rebalanceTimeout.Milliseconds()),
		SessionTimeoutMillis:   int32(mem.sessionTimeout.Milliseconds()),
		Subscription:           mem.metadata(chosen),
		Assignment:             mem.assignment,
	}
	var protocols []byte
	for _, p := range mem.protocols {
		// Null stands for the subscription, which most protocols of a member share.
		var metadata []byte
		if !bytes.Equal(p.Metadata, value.Subscription) {
			metadata = append([]byte{}, p.Metadata...)
		}
		protocols = kbin.AppendString(protocols, p.Name)
		protocols = kbin.AppendNullableBytes(protocols, metadata)
	}
	value.UnknownTags.Set(tagProtocols, protocols)
	return value
}
