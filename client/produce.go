package client

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/await"
)

const (
	// defaultMaxMessage is the default of max.message.bytes.
	defaultMaxMessage = 1048588
	// maxMessage keeps a batch well inside the 100 MiB that a request may have.
	maxMessage = 64 << 20
	// maxBuffered bounds the bytes that wait for an acknowledgement.
	maxBuffered = 2 * maxMessage
	// batchOverhead and headerOverhead bound the framing around a record that
	// is alone in its batch, and around each of its headers.
	batchOverhead  = 96
	headerOverhead = 8
)

// Record is one entry of a partition. A nil Key or Value is Kafka's null, which
// differs from an empty one: a nil Value deletes its key from a compacted topic.
type Record struct {
	Key, Value []byte
	Headers    []Header
	// Time defaults to when the record is produced.
	Time time.Time
	// Topic, Partition and Offset are set on a record that was stored or read.
	// A producer reads Partition only with ManualPartitions.
	Topic     string
	Partition int32
	Offset    int64
}

// Header is a named value that travels with a record.
type Header struct {
	Key   string
	Value []byte
}

func newRecord(r *kgo.Record) Record {
	record := Record{Key: r.Key, Value: r.Value, Time: r.Timestamp, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, Header(h))
	}
	return record
}

// ProducerOptions tune a producer. The zero value waits for every in-sync
// replica, stores each record once and places keys as Kafka's Java client does.
type ProducerOptions struct {
	// Compression is none (the default), gzip, snappy, lz4 or zstd.
	Compression string
	// Acks is all (the default), 1 or 0. Only all survives a leader's crash.
	Acks string
	// ManualPartitions sends each record to its Partition.
	ManualPartitions bool
	// Timeout is how long a record is retried. The default is two minutes. One
	// that times out may have been stored all the same.
	Timeout time.Duration
}

func (o ProducerOptions) kafkaOptions(transactional bool) ([]kgo.Opt, error) {
	codec, ok := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[cmp.Or(o.Compression, "none")]
	if !ok {
		return nil, failf(ErrInvalid, "%q is not a codec: choose none, gzip, snappy, lz4 or zstd", o.Compression)
	}
	opts := []kgo.Opt{
		kgo.ProducerBatchCompression(codec),
		kgo.MaxBufferedBytes(maxBuffered),
	}
	switch o.Acks {
	case "", "all", "-1":
		if !transactional { // franz-go refuses the two together.
			opts = append(opts, kgo.AllowIdempotentProduceCancellation())
		}
	case "1":
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	case "0":
		opts = append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	default:
		return nil, failf(ErrInvalid, "%q is not a choice of acks: choose all, 1 or 0", o.Acks)
	}
	if o.ManualPartitions {
		opts = append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return opts, nil
}

// Producer writes to one topic. It is safe for concurrent use.
type Producer struct {
	client     *Client
	kafka      *kgo.Client
	topic      string
	manual     bool
	timeout    time.Duration
	partitions int
	maxMessage int
	compacted  bool
	cause      writeCause
}

// NewProducer returns a producer for a topic, which it creates if the cluster
// allows that. It reads the topic's number of partitions, max.message.bytes and
// cleanup.policy once, so that a record which cannot be stored fails before it is sent.
func (c *Client) NewProducer(ctx context.Context, topic string, opts ProducerOptions) (*Producer, error) {
	return c.newProducer(ctx, topic, opts)
}

func (c *Client) newProducer(ctx context.Context, topic string, opts ProducerOptions, ofTransaction ...kgo.Opt) (*Producer, error) {
	options, err := opts.kafkaOptions(len(ofTransaction) > 0)
	if err != nil {
		return nil, err
	}
	options = append(options, ofTransaction...)
	p := &Producer{
		client:     c,
		topic:      topic,
		manual:     opts.ManualPartitions,
		timeout:    cmp.Or(opts.Timeout, 2*time.Minute),
		maxMessage: defaultMaxMessage,
	}
	p.partitions, err = c.ensureTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	// Someone who may write need not be allowed to read settings, and the
	// leader enforces them anyway.
	settings, _ := c.TopicSettings(ctx, topic)
	for _, s := range settings {
		if limit, err := strconv.Atoi(s.Value); err == nil && s.Key == "max.message.bytes" {
			p.maxMessage = min(limit, maxMessage)
		}
		if s.Key == "cleanup.policy" {
			p.compacted = strings.Contains(s.Value, "compact")
		}
	}
	const smallestBatchLimit = 512 // franz-go accepts no less
	p.kafka, err = c.connect(append(options, kgo.ProducerBatchMaxBytes(int32(max(p.maxMessage, smallestBatchLimit))))...)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// ensureTopic has a topic created if need be, and counts its partitions.
func (c *Client) ensureTopic(ctx context.Context, topic string) (int, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = true
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	for began := time.Now(); ; {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil || len(resp.Topics) != 1 {
			return 0, c.kafkaFailure(topicSubject(topic), cmp.Or(err, ErrUnavailable), "")
		}
		t := resp.Topics[0]
		if t.IsInternal {
			return 0, failf(ErrInvalid, "only ebb writes to %s", topicSubject(topic))
		}
		if t.ErrorCode != kerr.LeaderNotAvailable.Code || time.Since(began) > retryTimeout {
			return len(t.Partitions), c.kafkaFailure(topicSubject(topic), kerr.ErrorForCode(t.ErrorCode), "")
		}
		if !await.Pause(ctx, retryDelay) {
			return 0, ctx.Err()
		}
	}
}

// Produce writes records and waits until they are acknowledged. It returns
// them with their partitions and offsets, or the first error.
func (p *Producer) Produce(ctx context.Context, records ...Record) ([]Record, error) {
	for _, r := range records {
		if err := p.check(r); err != nil {
			return nil, err
		}
	}
	stored, errs := make([]Record, len(records)), make([]error, len(records))
	var pending sync.WaitGroup
	pending.Add(len(records))
	for i, r := range records {
		p.send(ctx, r, func(r Record, err error) {
			stored[i], errs[i] = r, err
			pending.Done()
		})
	}
	pending.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return stored, nil
}

// Send queues a record, and blocks only while the queue is full. Unless it
// returns an error, done is called later with the outcome; it must not block.
// The record's bytes must stay as they are until then.
func (p *Producer) Send(ctx context.Context, r Record, done func(Record, error)) error {
	if err := p.check(r); err != nil {
		return err
	}
	p.send(ctx, r, done)
	return nil
}

func (p *Producer) check(r Record) error {
	exists := r.Partition >= 0 && int(r.Partition) < p.partitions
	if p.manual && !exists {
		return noPartition(p.topic, r.Partition, p.partitions)
	}
	size := batchOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	switch {
	case p.compacted && r.Key == nil:
		return failf(ErrInvalid, "the record has no key, and %s is compacted: give each record a key", topicSubject(p.topic))
	case size > maxMessage:
		return failf(ErrInvalid, "the record needs %d bytes, and this client sends at most %d: split it", size, maxMessage)
	case size > p.maxMessage:
		return failf(ErrInvalid, "the record needs %d bytes, and %s takes at most %d: raise its max.message.bytes",
			size, topicSubject(p.topic), p.maxMessage)
	}
	return nil
}

func (p *Producer) kafkaRecord(r Record) *kgo.Record {
	record := &kgo.Record{Topic: p.topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: r.Time}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	return record
}

func (p *Producer) send(ctx context.Context, r Record, done func(Record, error)) {
	// franz-go's own delivery timeout cannot be shorter than a second, and is looked at only when a request is sent or answered.
	delivery, cancel := context.WithTimeout(ctx, p.timeout)
	p.kafka.Produce(delivery, p.kafkaRecord(r), func(stored *kgo.Record, err error) {
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			cause := p.cause.get(ctx, p.client, p.topic)
			err = failf(ErrUnavailable, "%s: a record was not acknowledged within %v%s", topicSubject(p.topic), p.timeout, cause)
		} else if err != nil {
			err = p.failure(err)
		}
		done(newRecord(stored), err)
	})
}

// failure explains why a record has failed. franz-go drops the node's message, but builds no batch that is invalid in another way.
func (p *Producer) failure(err error) error {
	detail := ""
	if errors.Is(err, kerr.InvalidRecord) {
		detail = "a batch was refused as invalid, which in a compacted topic means that a record has no key"
	}
	return p.client.kafkaFailure(topicSubject(p.topic), err, detail)
}

// Flush waits until every record that was sent has its outcome.
func (p *Producer) Flush(ctx context.Context) error { return p.kafka.Flush(ctx) }

// Close releases the producer, and fails the records that are still queued.
func (p *Producer) Close() { p.kafka.Close() }
