package txn

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// A key is as in Kafka's own topic: version 0 and the transactional id. A value is ebb's, since it names topics
// by id: a version, the phase, three producers, the timeout, two stamps, and then each topic with its partitions.
const (
	keyVersion = 0
	// valueVersion is far from Kafka's, so that its tools refuse the value rather than misread it.
	valueVersion = 1000
)

// encode returns a tombstone if t is nil.
func encode(id string, t *transaction, timestamp int64) record.Record {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	r := record.Record{Timestamp: timestamp, Key: key.AppendTo(nil)}
	if t == nil {
		return r
	}
	v := kbin.AppendInt16(nil, valueVersion)
	v = kbin.AppendInt8(v, int8(t.phase))
	for _, p := range []Producer{t.producer, t.previous, t.marks} {
		v = kbin.AppendInt64(v, p.ID)
		v = kbin.AppendInt16(v, p.Epoch)
	}
	v = kbin.AppendInt64(v, t.timeout.Milliseconds())
	v = kbin.AppendInt64(v, t.began.UnixMilli())
	v = kbin.AppendInt64(v, t.updated.UnixMilli())
	for rest := t.partitions; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Topic == rest[0].Topic {
			n++
		}
		v = kbin.AppendUuid(v, rest[0].Topic)
		v = kbin.AppendArrayLen(v, n)
		for _, p := range rest[:n] {
			v = kbin.AppendInt32(v, p.Index)
		}
		rest = rest[n:]
	}
	r.Value = v
	return r
}

// Replay applies one record of the log, and keeps none of its bytes.
func (m *Machine) Replay(r record.Record) error {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	if key.Version != keyVersion {
		return fmt.Errorf("its key has the unknown version %d; a newer ebb may have written it", key.Version)
	}
	if r.Value == nil {
		delete(m.byID, key.TransactionalID)
		return nil
	}
	t, err := decode(key.TransactionalID, r.Value)
	if err == nil {
		m.byID[t.id] = t
	}
	return err
}

func decode(id string, value []byte) (*transaction, error) {
	v := kbin.Reader{Src: value}
	if v.Int16() != valueVersion {
		return nil, errors.New("its value has an unknown version; a newer ebb may have written it")
	}
	t := &transaction{id: id, phase: kmsg.TransactionState(v.Int8())}
	for _, p := range []*Producer{&t.producer, &t.previous, &t.marks} {
		p.ID = v.Int64()
		p.Epoch = v.Int16()
	}
	t.timeout = time.Duration(v.Int64()) * time.Millisecond
	t.began = time.UnixMilli(v.Int64())
	t.updated = time.UnixMilli(v.Int64())
	for len(v.Src) > 0 && v.Ok() {
		topic := v.Uuid()
		for n := v.ArrayLen(); n > 0 && v.Ok(); n-- {
			t.partitions = append(t.partitions, ids.Partition{Topic: topic, Index: v.Int32()})
		}
	}
	if t.phase < empty || t.phase > completeAbort {
		return nil, fmt.Errorf("transactional id %q is in no known phase", id)
	}
	return t, v.Complete()
}
