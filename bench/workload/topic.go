// Package workload writes and reads a topic with franz-go, on any cluster that
// speaks Kafka's protocol. It times each record from when it was due, and
// shows every one to package checker.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
)

// Brokers tells where a cluster can be reached at present.
type Brokers interface{ Addresses() []string }

// Secured are Brokers that may want TLS and a login.
type Secured interface{ Login() []kgo.Opt }

// Seeds are Brokers that never move.
type Seeds []string

// Addresses returns the seeds.
func (s Seeds) Addresses() []string { return s }

// franz-go's defaults pause for seconds after an error, which would be
// measured in place of the broker.
const retryPause = 50 * time.Millisecond

// NewClient returns a franz-go client with the settings that all workloads share.
func NewClient(brokers Brokers, options ...kgo.Opt) (*kgo.Client, error) {
	if secured, ok := brokers.(Secured); ok {
		options = append(secured.Login(), options...)
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers.Addresses()...),
		kgo.ClientID("ebb-bench"),
		kgo.DisableClientMetrics(),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
		// Shorter pauses need more tries to be as patient as the defaults.
		kgo.RequestRetries(600),
		kgo.UnknownTopicRetries(400),
	}, options...)...)
}

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name       string
	Partitions int // default 1
	Replicas   int // default 3
	// Assignment lists each partition's nodes, in place of the two counts.
	Assignment [][]int32
	Configs    map[string]string
}

// Topic is a topic with its checker. Nothing else may write to it.
type Topic struct {
	Name    string
	brokers Brokers
	client  *kgo.Client
	checker *checker.Checker
	born    time.Time      // the zero of every record's due time
	acked   []atomic.Int64 // for each partition, the end of what was acknowledged
}

// CreateTopic creates a topic and waits until every partition answers and has
// all its replicas in sync.
func CreateTopic(ctx context.Context, brokers Brokers, spec TopicSpec) (*Topic, error) {
	client, err := NewClient(brokers)
	if err != nil {
		return nil, err
	}
	t := &Topic{Name: spec.Name, brokers: brokers, client: client, checker: checker.NewChecker(), born: time.Now()}
	t.acked = make([]atomic.Int64, cmp.Or(len(spec.Assignment), spec.Partitions, 1))
	err = t.create(ctx, spec)
	if err == nil {
		err = t.WaitInSync(ctx)
	}
	if err == nil {
		_, err = t.Ends(ctx)
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("creating topic %s: %w", spec.Name, err)
	}
	return t, nil
}

func (t *Topic) create(ctx context.Context, spec TopicSpec) error {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = spec.Name, int32(len(t.acked)), int16(cmp.Or(spec.Replicas, 3))
	for partition, nodes := range spec.Assignment {
		topic.NumPartitions, topic.ReplicationFactor = -1, -1
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: nodes})
	}
	for name, value := range spec.Configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	for _, answer := range response.Topics {
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("%w (%s)", err, *cmp.Or(answer.ErrorMessage, new("no detail")))
		}
	}
	return nil
}

// Close lets go of the topic's connections, and leaves it on the cluster.
func (t *Topic) Close() { t.client.Close() }

// Delete removes the topic from the cluster.
func (t *Topic) Delete(ctx context.Context) error {
	_, err := kadm.NewClient(t.client).DeleteTopic(ctx, t.Name)
	return err
}

// ID asks for the id that the cluster has given the topic.
func (t *Topic) ID(ctx context.Context) (ids.Topic, error) {
	topics, err := kadm.NewClient(t.client).ListTopics(ctx, t.Name)
	return ids.Topic(topics[t.Name].ID), cmp.Or(err, topics.Error())
}

// Acknowledged returns, for each partition, the end of a write that was acknowledged lately.
func (t *Topic) Acknowledged() []int64 {
	ends := make([]int64, len(t.acked))
	for p := range ends {
		ends[p] = t.acked[p].Load()
	}
	return ends
}

// Partition is where a partition lives.
type Partition = kmsg.MetadataResponseTopicPartition

// Partitions asks a broker, past the client's cache, and answers in order.
func (t *Topic) Partitions(ctx context.Context) ([]Partition, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.Name}}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) < len(t.acked) {
		return nil, fmt.Errorf("a broker does not know the %d partitions of %s", len(t.acked), t.Name)
	}
	partitions := make([]Partition, len(t.acked))
	for _, p := range response.Topics[0].Partitions {
		if uint(p.Partition) < uint(len(partitions)) {
			partitions[p.Partition] = p
		}
	}
	return partitions, nil
}

// WaitFor waits until check has nothing against any partition.
func (t *Topic) WaitFor(ctx context.Context, check func(Partition) error) error {
	return await.Until(ctx, func() error {
		partitions, err := t.Partitions(ctx)
		for _, p := range partitions {
			if err := check(p); err != nil {
				return fmt.Errorf("%s/%d (leader %d, replicas %v, in sync %v): %w", t.Name, p.Partition, p.Leader, p.Replicas, p.ISR, err)
			}
		}
		return err
	})
}

// WaitInSync waits until each partition has a leader and all its replicas in sync.
func (t *Topic) WaitInSync(ctx context.Context) error {
	return t.WaitFor(ctx, func(p Partition) error {
		if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
			return errors.New("not in sync")
		}
		return nil
	})
}

// WatchInSync polls the in-sync sets until stop is called, which returns the
// size of the smallest that it saw, or 0 if no broker ever answered.
func (t *Topic) WatchInSync(ctx context.Context) (stop func() (fewest int)) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan int, 1)
	go func() {
		fewest := -1
		for ok := true; ok; ok = await.Sleep(ctx, 20*time.Millisecond) == nil {
			partitions, _ := t.Partitions(ctx) // A poll that fails sees nothing.
			for _, p := range partitions {
				if fewest < 0 || len(p.ISR) < fewest {
					fewest = len(p.ISR)
				}
			}
		}
		result <- max(fewest, 0)
	}()
	return sync.OnceValue(func() int {
		cancel()
		return <-result
	})
}

// A high watermark may trail an acknowledgement, after acks=1 or a restart.
// One that still does after this long is left for the checker to call a loss.
const watermarkGrace = 10 * time.Second

// Ends waits until every partition answers, and returns where each one ends.
func (t *Topic) Ends(ctx context.Context) (map[int32]int64, error) {
	ends := map[int32]int64{}
	var answered time.Time
	err := await.Until(ctx, func() error {
		listed, err := kadm.NewClient(t.client).ListEndOffsets(ctx, t.Name)
		err = cmp.Or(err, listed.Error())
		if err != nil {
			return fmt.Errorf("listing the ends of %s: %w", t.Name, err)
		}
		answered = cmp.Or(answered, time.Now())
		for p := range int32(len(t.acked)) {
			end, known := listed.Lookup(t.Name, p)
			if !known || end.Offset < t.acked[p].Load() && time.Since(answered) < watermarkGrace {
				return fmt.Errorf("%s/%d does not yet reach what was acknowledged", t.Name, p)
			}
			ends[p] = end.Offset
		}
		return nil
	})
	return ends, err
}

// Audit reads the whole topic and has the checker judge it. The error covers the
// checker's faults, but for the tolerated kinds. No producer may be running.
func (t *Topic) Audit(ctx context.Context, tolerated ...checker.Kind) (checker.Report, error) {
	ends, err := t.Ends(ctx)
	if err != nil {
		return checker.Report{}, err
	}
	reader := t.checker.Audit()
	c := t.newConsumer(ctx, reader.Group)
	err = c.addMember(reader, t.from(nil, len(t.acked)))
	if err == nil {
		err = c.reach(ctx, ends)
	}
	_ = c.Stop() // Errors that the client got over do not matter to an audit.
	report := t.checker.Report()
	if err != nil {
		return report, fmt.Errorf("reading %s back: %w", t.Name, err)
	}
	return report, report.Err(tolerated...)
}
