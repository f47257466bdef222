package kafka

import "github.com/twmb/franz-go/pkg/kbin"

// fetchWriter encodes a Fetch response of version 4 or later. kmsg would copy
// the records into it; here they are sent from where they were read.
type fetchWriter struct {
	header
	out *output
	// Where the frame starts in out.bytes, and in all of out.
	start, sizeBefore int
}

// fetchResult is one partition's part of the response.
type fetchResult struct {
	index                   int32
	code                    int16
	highWatermark, logStart int64
	leader, leaderEpoch     int32 // -1 for no hint
	records                 []byte
}

// Tags, of a partition and of the response.
const (
	tagCurrentLeader = 1
	tagNodeEndpoints = 0
)

func beginFetchResponse(h header, out *output, topics int) fetchWriter {
	w := fetchWriter{header: h, out: out, start: len(out.bytes), sizeBefore: out.size()}
	b := kbin.AppendInt32(appendResponseHeader(out.bytes, h), 0) // throttle
	if h.version >= 7 {
		b = kbin.AppendInt32(kbin.AppendInt16(b, 0), 0) // error, session
	}
	out.bytes = w.appendLength(b, topics)
	return w
}

// appendLength appends the length of an array or of bytes.
func (w fetchWriter) appendLength(b []byte, n int) []byte {
	if w.flexible {
		return kbin.AppendCompactArrayLen(b, n)
	}
	return kbin.AppendArrayLen(b, n)
}

func (w fetchWriter) beginTopic(name string, id [16]byte, partitions int) {
	b := w.out.bytes
	switch {
	case w.version >= 13:
		b = kbin.AppendUuid(b, id)
	case w.flexible:
		b = kbin.AppendCompactString(b, name)
	default:
		b = kbin.AppendString(b, name)
	}
	w.out.bytes = w.appendLength(b, partitions)
}

func (w fetchWriter) partition(r fetchResult) {
	b := kbin.AppendInt16(kbin.AppendInt32(w.out.bytes, r.index), r.code)
	// Without transactions the last stable offset is the high watermark, and none was aborted.
	b = kbin.AppendInt64(kbin.AppendInt64(b, r.highWatermark), r.highWatermark)
	if w.version >= 5 {
		b = kbin.AppendInt64(b, r.logStart)
	}
	b = w.appendLength(b, 0)
	if w.version >= 11 {
		b = kbin.AppendInt32(b, -1) // preferred read replica
	}
	w.out.bytes = w.appendLength(b, len(r.records)) // never null, which librdkafka cannot parse
	w.out.addRecords(r.records)
	if r.leader < 0 {
		w.noTags()
		return
	}
	leader := append(kbin.AppendInt32(kbin.AppendInt32(nil, r.leader), r.leaderEpoch), 0)
	w.oneTag(tagCurrentLeader, leader)
}

func (w fetchWriter) endTopic() { w.noTags() }

func (w fetchWriter) end(brokers []broker) {
	if len(brokers) == 0 {
		w.noTags()
	} else {
		b := w.appendLength(nil, len(brokers))
		for _, n := range brokers {
			b = kbin.AppendInt32(kbin.AppendCompactString(kbin.AppendInt32(b, n.id), n.host), n.port)
			b = append(kbin.AppendCompactNullableString(b, n.rack), 0)
		}
		w.oneTag(tagNodeEndpoints, b)
	}
	setFrameSize(w.out.bytes[w.start:], w.out.size()-w.sizeBefore)
}

func (w fetchWriter) noTags() {
	if w.flexible {
		w.out.bytes = append(w.out.bytes, 0)
	}
}

func (w fetchWriter) oneTag(tag byte, value []byte) {
	w.out.bytes = append(kbin.AppendUvarint(append(w.out.bytes, 1, tag), uint32(len(value))), value...)
}
