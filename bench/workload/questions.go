package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

const (
	questionInterval = 250 * time.Millisecond
	// Questions do not wait for each other, so that a frozen node finds recent ones when it wakes.
	// This many may be open at a node, which covers a freeze of 10 s.
	openQuestions = 80
	// A commit that has no answer after this long is tried at the next node.
	commitTimeout = 2 * time.Second
	// The questioned group has no members. It commits a counter for partition 0.
	questionedGroup  = "questioned"
	committedSubject = "the committed offset of group " + questionedGroup
)

// Questions asks every node, leader or not, for a topic's ends and a group's
// committed offset, and checks that no answer goes back in time.
type Questions struct {
	*checker.Answers

	topic   *Topic
	clients []*kgo.Client // one for each node, which never learns of the others
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Question starts asking the nodes that can answer now. The topic's producers must use AcksAll. Stop must follow.
func (t *Topic) Question(ctx context.Context) (*Questions, error) {
	q := &Questions{Answers: checker.NewAnswers(), topic: t}
	ctx, q.cancel = context.WithCancel(ctx)
	for _, address := range t.brokers.Addresses() {
		client, err := NewClient(t.brokers, kgo.SeedBrokers(address), namingVersions())
		if err != nil {
			q.Stop()
			return nil, err
		}
		q.clients = append(q.clients, client)
		q.running.Go(func() { q.keepAsking(ctx, address, client.SeedBrokers()[0]) })
	}
	committer, err := NewClient(t.brokers, namingVersions())
	if err != nil {
		q.Stop()
		return nil, err
	}
	q.clients = append(q.clients, committer)
	q.running.Go(func() { q.keepCommitting(ctx, committer.SeedBrokers()) })
	return q, nil
}

func (q *Questions) keepAsking(ctx context.Context, address string, node *kgo.Broker) {
	open := make(chan struct{}, openQuestions)
	for await.Sleep(ctx, questionInterval) == nil {
		for _, ask := range []func(context.Context, string, *kgo.Broker){q.askEnds, q.askCommitted} {
			select {
			case open <- struct{}{}:
				q.running.Go(func() {
					ask(ctx, address, node)
					<-open
				})
			default:
			}
		}
	}
}

// askEnds names no leader epoch, so that the node alone decides whether it may answer.
func (q *Questions) askEnds(ctx context.Context, address string, node *kgo.Broker) {
	topic := kmsg.ListOffsetsRequestTopic{Topic: q.topic.Name}
	answered := map[int32]func(int64){}
	for p, end := range q.topic.Acknowledged() {
		part := kmsg.NewListOffsetsRequestTopicPartition()
		part.Partition, part.Timestamp = int32(p), -1
		topic.Partitions = append(topic.Partitions, part)
		subject := fmt.Sprintf("the end of %s/%d", q.topic.Name, p)
		q.Acknowledged(subject, end)
		answered[part.Partition] = q.Ask(address, subject)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, node)
	if err != nil {
		return // A node may always decline to answer.
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if take := answered[p.Partition]; take != nil && p.ErrorCode == 0 {
				take(p.Offset)
			}
		}
	}
}

func (q *Questions) askCommitted(ctx context.Context, address string, node *kgo.Broker) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = questionedGroup
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: q.topic.Name, Partitions: []int32{0}}}
	answered := q.Ask(address, committedSubject)
	response, err := request.RequestWith(ctx, node)
	if err != nil || response.ErrorCode != 0 {
		return // A node may always decline to answer.
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				answered(p.Offset)
			}
		}
	}
}

// keepCommitting goes round the nodes until one takes its commits. The client's own retries would hide which are in doubt.
// It stays with a former coordinator for as long as that forwards them.
func (q *Questions) keepCommitting(ctx context.Context, nodes []*kgo.Broker) {
	at := 0
	for offset := int64(1); await.Sleep(ctx, questionInterval/2) == nil; offset++ {
		if q.commit(ctx, nodes[at], offset) == nil {
			q.Acknowledged(committedSubject, offset)
		} else {
			q.InDoubt(committedSubject, offset)
			at = (at + 1) % len(nodes)
		}
	}
}

func (q *Questions) commit(ctx context.Context, node *kgo.Broker, offset int64) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	part := kmsg.NewOffsetCommitRequestTopicPartition()
	part.Offset = offset
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = questionedGroup
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: q.topic.Name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{part}}}
	response, err := request.RequestWith(ctx, node)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errors.New("the answer to a commit lacks the partition")
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// Coordinator asks a broker, past the client's cache, which node has the group.
func (q *Questions) Coordinator(ctx context.Context) (int32, error) {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey = questionedGroup
	response, err := request.RequestWith(ctx, q.topic.client)
	if err != nil {
		return 0, err
	}
	return response.NodeID, kerr.ErrorForCode(response.ErrorCode)
}

// Commits is the highest offset that the group is known to have committed.
func (q *Questions) Commits() int64 { return q.Known(committedSubject) }

// Stop ends the asking, which must come before the topic is deleted. It may be called again.
func (q *Questions) Stop() {
	q.cancel()
	for _, client := range q.clients {
		client.Close()
	}
	q.running.Wait()
	q.clients = nil
}
