package records

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
)

// parseProduce is not left to kmsg, which would turn 100 MiB of empty entries into gigabytes.
func parseProduce(req conn.Request) (_ *production, err error) {
	defer conn.Contain(&err)
	r := produceReader{Reader: kbin.Reader{Src: req.Body}, flexible: req.Flexible}
	p := &production{version: req.Version}
	if req.Version >= 3 {
		p.transactionalID = r.nullableText()
	}
	p.acks = r.Int16()
	p.timeoutMillis = r.Int32()
	for topics := r.length(); topics > 0 && r.Ok(); topics-- {
		t := producedTopic{ref: r.topic(req.Version)}
		t.batches = max(int(r.length()), 0)
		if max(len(p.topics)+1, len(p.batches)+t.batches) > maxPartitionsPerRequest {
			return nil, tooManyPartitions(req.Key)
		}
		for i := 0; i < t.batches && r.Ok(); i++ {
			b := producedBatch{topic: len(p.topics), memory: req.Memory}
			b.index = r.Int32()
			b.raw = r.records()
			r.endOfStruct()
			p.batches = append(p.batches, b)
		}
		r.endOfStruct()
		p.topics = append(p.topics, t)
	}
	r.endOfStruct()
	if err := r.Complete(); err != nil {
		return nil, req.Malformed(err)
	}
	return p, nil
}

// produceReader reads the fields that flexible versions encode in another way.
type produceReader struct {
	kbin.Reader
	flexible bool
}

func (r *produceReader) length() int32 {
	if r.flexible {
		return r.CompactArrayLen()
	}
	return r.ArrayLen()
}

func (r *produceReader) nullableText() *string {
	if r.flexible {
		return r.CompactNullableString()
	}
	return r.NullableString()
}

func (r *produceReader) topic(version int16) lookup.Topic {
	switch {
	case version >= firstWithTopicIDs:
		return lookup.Topic{ID: r.Uuid(), ByID: true}
	case r.flexible:
		return lookup.Named(r.CompactString())
	}
	return lookup.Named(r.String())
}

func (r *produceReader) records() []byte {
	if r.flexible {
		return r.CompactNullableBytes()
	}
	return r.NullableBytes()
}

func (r *produceReader) endOfStruct() {
	if r.flexible {
		conn.SkipTags(&r.Reader)
	}
}
