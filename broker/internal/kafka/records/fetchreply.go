package records

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
)

// write adds the response, with the records that were gathered.
func (f *fetching) write(h conn.Header, out *conn.Output) {
	w := beginFetchResponse(h, out, len(f.req.Topics))
	hints := f.api.hints(f.listener)
	parts := f.parts
	for _, t := range f.req.Topics {
		w.beginTopic(t.Topic, t.TopicID, len(t.Partitions))
		for i, asked := range t.Partitions {
			w.partition(f.result(&parts[i], asked.Partition, &hints))
		}
		w.endTopic()
		parts = parts[len(t.Partitions):]
	}
	w.end(hints.brokers)
}

func (f *fetching) result(p *fetchPart, index int32, hints *hints) fetchResult {
	r := fetchResult{index: index, highWatermark: -1, stable: -1, logStart: -1, leader: -1, leaderEpoch: -1}
	if p.err == nil {
		r.highWatermark = int64(p.offsets.Committed)
		r.logStart = int64(p.offsets.Start)
		r.stable = int64(p.offsets.Stable)
		r.records = p.records
		r.aborts = p.aborts
		return r
	}
	r.code = fetchCode(f.api.codes.Code(p.err), f.req.Version)
	if f.req.Version >= 16 {
		r.leader, r.leaderEpoch = hints.leader(r.code, p.id)
	}
	if r.leader >= 0 && errors.Is(p.err, errEpochRose) {
		r.code = kerr.NotLeaderForPartition.Code // the only code on which franz-go takes a hint
	}
	return r
}

// fetchCode is code, narrowed to what consumers retry: Java's throws on any other.
func fetchCode(code, version int16) int16 {
	switch code {
	case kerr.RequestTimedOut.Code:
		return kerr.NotLeaderForPartition.Code
	case kerr.CorruptMessage.Code, kerr.KafkaStorageError.Code:
		if version < 6 {
			return kerr.NotLeaderForPartition.Code
		}
		return kerr.KafkaStorageError.Code
	}
	return code
}
