package records

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/internal/logstate"
)

// fetchWriter encodes a Fetch response of version 4 or later. kmsg would copy
// the records into it; here they are sent from where they were read.
type fetchWriter struct {
	conn.Header
	out *conn.Output
	// start is where the frame starts in out.Bytes, and sizeBefore is the same in all of out.
	start, sizeBefore int
}

// fetchResult is one partition's part of the response.
type fetchResult struct {
	index                           int32
	code                            int16
	highWatermark, stable, logStart int64
	preferred                       int32 // the replica to read from instead, or -1
	leader, leaderEpoch             int32 // -1 for no hint
	records                         []byte
	aborts                          []logstate.Abort
}

// These are the tags of a partition and of the response.
const (
	tagCurrentLeader = 1
	tagNodeEndpoints = 0
)

func beginFetchResponse(h conn.Header, out *conn.Output, session int32, topics int) fetchWriter {
	w := fetchWriter{Header: h, out: out, start: len(out.Bytes), sizeBefore: out.Size()}
	b := conn.AppendResponseHeader(out.Bytes, h)
	b = kbin.AppendInt32(b, 0) // throttle
	if h.Version >= 7 {
		b = kbin.AppendInt16(b, 0) // error
		b = kbin.AppendInt32(b, session)
	}
	out.Bytes = w.appendLength(b, topics)
	return w
}

// appendLength appends the length of an array or of bytes.
func (w fetchWriter) appendLength(b []byte, n int) []byte {
	if w.Flexible {
		return kbin.AppendCompactArrayLen(b, n)
	}
	return kbin.AppendArrayLen(b, n)
}

func (w fetchWriter) beginTopic(name string, id [16]byte, partitions int) {
	b := w.out.Bytes
	switch {
	case w.Version >= firstWithTopicIDs:
		b = kbin.AppendUuid(b, id)
	case w.Flexible:
		b = kbin.AppendCompactString(b, name)
	default:
		b = kbin.AppendString(b, name)
	}
	w.out.Bytes = w.appendLength(b, partitions)
}

func (w fetchWriter) partition(r fetchResult) {
	b := kbin.AppendInt32(w.out.Bytes, r.index)
	b = kbin.AppendInt16(b, r.code)
	b = kbin.AppendInt64(b, r.highWatermark)
	b = kbin.AppendInt64(b, r.stable)
	if w.Version >= 5 {
		b = kbin.AppendInt64(b, r.logStart)
	}
	b = w.appendLength(b, len(r.aborts))
	for _, a := range r.aborts {
		b = kbin.AppendInt64(b, a.Producer)
		b = kbin.AppendInt64(b, int64(a.First))
		if w.Flexible {
			b = append(b, 0) // no tags
		}
	}
	if w.Version >= 11 {
		b = kbin.AppendInt32(b, r.preferred)
	}
	w.out.Bytes = w.appendLength(b, len(r.records)) // never null, which librdkafka cannot parse
	w.out.AddRecords(r.records)
	if r.leader < 0 {
		w.noTags()
		return
	}
	leader := kbin.AppendInt32(nil, r.leader)
	leader = kbin.AppendInt32(leader, r.leaderEpoch)
	leader = append(leader, 0) // no tags
	w.oneTag(tagCurrentLeader, leader)
}

func (w fetchWriter) endTopic() { w.noTags() }

func (w fetchWriter) end(brokers []lookup.Broker) {
	if len(brokers) == 0 {
		w.noTags()
	} else {
		w.oneTag(tagNodeEndpoints, w.encodeBrokers(brokers))
	}
	conn.SetFrameSize(w.out.Bytes[w.start:], w.out.Size()-w.sizeBefore)
}

func (w fetchWriter) encodeBrokers(brokers []lookup.Broker) []byte {
	b := w.appendLength(nil, len(brokers))
	for _, n := range brokers {
		b = kbin.AppendInt32(b, n.ID)
		b = kbin.AppendCompactString(b, n.Host)
		b = kbin.AppendInt32(b, n.Port)
		b = kbin.AppendCompactNullableString(b, n.Rack)
		b = append(b, 0) // no tags
	}
	return b
}

func (w fetchWriter) noTags() {
	if w.Flexible {
		w.out.Bytes = append(w.out.Bytes, 0)
	}
}

func (w fetchWriter) oneTag(tag byte, value []byte) {
	b := append(w.out.Bytes, 1, tag)
	b = kbin.AppendUvarint(b, uint32(len(value)))
	w.out.Bytes = append(b, value...)
}
