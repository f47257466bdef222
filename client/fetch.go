package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Isolation says what a read sees of transactions.
type Isolation int8

const (
	// ReadCommitted passes over aborted records, and waits at the first transaction that is open. For it, a partition ends there.
	ReadCommitted Isolation = iota
	// ReadUncommitted sees the records of transactions that are open or aborted too.
	ReadUncommitted
)

// kafka returns the level as franz-go names it, and as the protocol does.
func (i Isolation) kafka() (kgo.IsolationLevel, int8) {
	if i == ReadUncommitted {
		return kgo.ReadUncommitted(), 0
	}
	return kgo.ReadCommitted(), 1
}

// probe looks at a partition beside a read, to find out at which offsets that read gets records.
type probe struct {
	client    *Client
	isolation Isolation
	topic     kadm.TopicDetail
	partition int32
}

// fetch returns the records of about maxBytes, or of one batch, and the offset at which to go on.
func (p *probe) fetch(ctx context.Context, from int64, maxBytes int32) (_ []*kgo.Record, next int64, _ error) {
	placed, ok := p.topic.Partitions[p.partition]
	if !ok || placed.Leader < 0 {
		return nil, from, kerr.LeaderNotAvailable
	}
	level, wireLevel := p.isolation.kafka()
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition = p.partition
	asked.FetchOffset = from
	asked.PartitionMaxBytes = maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = wireLevel
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.Topic, TopicID: p.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	resp, err := req.RequestWith(ctx, p.client.kafka.Broker(int(placed.Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, from, cmp.Or(err, ErrUnavailable)
	}
	opts := kgo.ProcessFetchPartitionOpts{Offset: from, Topic: p.topic.Topic, Partition: p.partition, IsolationLevel: level}
	fetched, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if !errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
		return fetched.Records, next, fetched.Err
	}
	tp := topicPartition{p.topic.Topic, p.partition}
	starts, err := p.client.listOffsets(ctx, p.client.admin.ListStartOffsets, []topicPartition{tp})
	return nil, max(from, starts[tp]), err
}

// nextRecord returns an offset such that no record lies between from and it.
func (p *probe) nextRecord(ctx context.Context, from int64) int64 {
	const oneBatch = 1
	records, next, _ := p.fetch(ctx, from, oneBatch)
	if len(records) > 0 {
		return records[0].Offset
	}
	return next
}
