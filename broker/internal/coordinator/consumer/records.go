package consumer

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/ebb/ebb/internal/ids"
)

// memberVersion begins the value of a member's record.
const memberVersion = 1

// Encode returns the value of the member's record.
func (mem *Member) Encode() []byte {
	b := kbin.AppendInt16(nil, memberVersion)
	for _, s := range []string{mem.id, mem.instance, mem.rack, mem.client.ID, mem.client.Host, mem.assignor, mem.pattern} {
		b = kbin.AppendCompactString(b, s)
	}
	b = appendNames(b, mem.named)
	b = appendNames(b, mem.matched)
	b = kbin.AppendCompactArrayLen(b, len(mem.protocols))
	for _, p := range mem.protocols {
		b = kbin.AppendCompactString(b, p.Name)
		b = kbin.AppendCompactBytes(b, p.Metadata)
	}
	b = kbin.AppendVarlong(b, int64(mem.rebalanceTimeout))
	b = kbin.AppendVarlong(b, int64(mem.sessionTimeout))
	b = kbin.AppendVarint(b, mem.epoch)
	b = kbin.AppendVarint(b, mem.confirmed)
	b = kbin.AppendVarint(b, mem.targetEpoch)
	b = appendPartitions(b, mem.target)
	b = appendGrants(b, mem.assigned)
	return appendGrants(b, mem.revoking)
}

// DecodeMember reads what Encode has written, and keeps none of its bytes.
func DecodeMember(value []byte) (*Member, error) {
	r := &kbin.Reader{Src: value}
	if r.Int16() != memberVersion {
		return nil, errors.New("a member has an unknown version; a newer ebb may have written it")
	}
	mem := &Member{}
	for _, s := range []*string{&mem.id, &mem.instance, &mem.rack, &mem.client.ID, &mem.client.Host, &mem.assignor, &mem.pattern} {
		*s = r.CompactString()
	}
	mem.named = readNames(r)
	mem.matched = readNames(r)
	for range r.CompactArrayLen() {
		mem.protocols = append(mem.protocols, Protocol{Name: r.CompactString(), Metadata: bytes.Clone(r.CompactBytes())})
	}
	mem.rebalanceTimeout = time.Duration(r.Varlong())
	mem.sessionTimeout = time.Duration(r.Varlong())
	mem.epoch = r.Varint()
	mem.confirmed = r.Varint()
	mem.targetEpoch = r.Varint()
	mem.target = readPartitions(r)
	mem.assigned = readGrants(r)
	mem.revoking = readGrants(r)
	return mem, r.Complete()
}

func appendNames(b []byte, names []string) []byte {
	b = kbin.AppendCompactArrayLen(b, len(names))
	for _, name := range names {
		b = kbin.AppendCompactString(b, name)
	}
	return b
}

func readNames(r *kbin.Reader) (names []string) {
	for range r.CompactArrayLen() {
		names = append(names, r.CompactString())
	}
	return names
}

// appendPartitions writes each topic's number of partitions, its id and their indexes, and then a count of none.
func appendPartitions(b []byte, sorted []ids.Partition) []byte {
	for id, indexes := range byTopic(sorted) {
		b = kbin.AppendCompactArrayLen(b, len(indexes))
		b = kbin.AppendUuid(b, id)
		for _, index := range indexes {
			b = kbin.AppendVarint(b, index)
		}
	}
	return kbin.AppendCompactArrayLen(b, 0)
}

func readPartitions(r *kbin.Reader) (sorted []ids.Partition) {
	for count := r.CompactArrayLen(); count > 0; count = r.CompactArrayLen() {
		id := r.Uuid()
		for range count {
			sorted = append(sorted, ids.Partition{Topic: id, Index: r.Varint()})
		}
	}
	return slices.Clip(sorted)
}

func appendGrants(b []byte, held grants) []byte {
	sorted := held.sorted()
	b = appendPartitions(b, sorted)
	for _, p := range sorted {
		b = kbin.AppendVarint(b, held[p])
	}
	return b
}

func readGrants(r *kbin.Reader) grants {
	held := grants{}
	for _, p := range readPartitions(r) {
		held[p] = r.Varint()
	}
	return held
}
