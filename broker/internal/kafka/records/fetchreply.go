package records

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
)

// write adds the response, with the records that were gathered.
func (f *fetching) write(h conn.Header, out *conn.Output) {
	topics := byTopic(f.listed())
	w := beginFetchResponse(h, out, f.sessionID(), len(topics))
	hints := f.api.hints(f.caller.Listener)
	for _, parts := range topics {
		topic := parts[0].key.Topic
		w.beginTopic(topic.Name, topic.ID, len(parts))
		for _, p := range parts {
			w.partition(f.result(p, &hints))
		}
		w.endTopic()
	}
	w.end(hints.brokers)
}

// listed returns the parts that the response has.
func (f *fetching) listed() []*fetchPart {
	if f.session != nil {
		return f.settleSession()
	}
	all := make([]*fetchPart, len(f.parts))
	for i := range f.parts {
		all[i] = &f.parts[i]
	}
	return all
}

// byTopic cuts parts wherever the topic changes. A topic may so come twice, as it does from Kafka.
func byTopic(parts []*fetchPart) (topics [][]*fetchPart) {
	first := 0
	for i, p := range parts {
		last := i+1 == len(parts) || parts[i+1].key.Topic != p.key.Topic
		if last {
			topics = append(topics, parts[first:i+1])
			first = i + 1
		}
	}
	return topics
}

func (f *fetching) result(p *fetchPart, hints *hints) fetchResult {
	r := fetchResult{index: p.key.Index, highWatermark: -1, stable: -1, logStart: -1, preferred: -1, leader: -1, leaderEpoch: -1}
	if p.err == nil {
		r.highWatermark = int64(p.offsets.Committed)
		r.logStart = int64(p.offsets.Start)
		r.stable = int64(p.offsets.Stable)
		r.preferred = int32(p.referredTo)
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
