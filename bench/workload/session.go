package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ebb/ebb/internal/await"
)

// session is a client that has taken up a transactional id. Its group has the same name.
type session struct {
	*kgo.Client
	id          string
	oldProtocol bool
	// ends and offsets count the requests of each kind that the present transaction has sent.
	ends, offsets atomic.Int64
	// hangUp closes the client. It may be called again.
	hangUp func()
}

// startSession returns once the id's earlier producers are fenced, and what they left open has ended. The end of ctx hangs up.
func startSession(ctx context.Context, brokers Brokers, id string, script Script) (*session, error) {
	s := &session{id: id, oldProtocol: script.OldProtocol}
	// ProduceSync ends the linger, which only lets a transaction's records share their requests.
	options := append(Writes{Linger: 10 * time.Millisecond}.withDefaults().clientOptions(),
		kgo.TransactionalID(id), kgo.TransactionTimeout(script.Timeout), transactionVersions(script.OldProtocol), kgo.WithHooks(s))
	// Sessions start so often that some connect to a node just as it ends, which franz-go would take for a missing login.
	options = append(options, kgo.AlwaysRetryEOF())
	var err error
	s.Client, err = NewClient(brokers, options...)
	if err != nil {
		return nil, err
	}
	// A write that is under way ends only with its client.
	closeOnce := sync.OnceFunc(s.Close)
	unwatch := context.AfterFunc(ctx, closeOnce)
	s.hangUp = func() {
		unwatch()
		closeOnce()
	}
	if _, _, err := s.ProducerID(ctx); err != nil {
		s.hangUp()
		return nil, fmt.Errorf("taking up the id: %w", err)
	}
	return s, nil
}

// transactionVersions picks the protocol. In either, TxnOffsetCommit names its topics.
func transactionVersions(oldProtocol bool) kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	if oldProtocol {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	}
	return kgo.MaxVersions(versions)
}

func (s *session) begin() error {
	s.ends.Store(0)
	s.offsets.Store(0)
	return s.BeginTransaction()
}

// OnBrokerWrite is franz-go's hook for every request.
func (s *session) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	switch kmsg.Key(key) {
	case kmsg.EndTxn:
		s.ends.Add(1)
	case kmsg.TxnOffsetCommit:
		s.offsets.Add(1)
	}
}

// mayBeHaunted reports whether a copy of a request may still be on its way, and would count for the next transaction.
// The old protocol has no defence against that, in any broker, but a new epoch.
func (s *session) mayBeHaunted() bool {
	return s.oldProtocol && (s.ends.Load() > 1 || s.offsets.Load() > 1)
}

// commitOffset adds the group's offset in partition 0 of a topic to the transaction. franz-go itself does so only for a member.
func (s *session) commitOffset(ctx context.Context, topic string, offset int64) error {
	producer, epoch, err := s.ProducerID(ctx)
	if err != nil {
		return err
	}
	if s.oldProtocol {
		if err := whileRetriable(ctx, func() error { return s.addGroup(ctx, producer, epoch) }); err != nil {
			return fmt.Errorf("adding the group: %w", err)
		}
	}
	if err := whileRetriable(ctx, func() error { return s.sendOffset(ctx, producer, epoch, topic, offset) }); err != nil {
		return fmt.Errorf("committing an offset: %w", err)
	}
	return nil
}

func (s *session) addGroup(ctx context.Context, producer int64, epoch int16) error {
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.Group, request.ProducerID, request.ProducerEpoch = s.id, s.id, producer, epoch
	response, err := request.RequestWith(ctx, s)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (s *session) sendOffset(ctx context.Context, producer int64, epoch int16, topic string, offset int64) error {
	part := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	part.Offset = offset
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group, request.ProducerID, request.ProducerEpoch = s.id, s.id, producer, epoch
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{part}}}
	response, err := request.RequestWith(ctx, s)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errors.New("the answer lacks the partition")
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// whileRetriable repeats a request that is made by hand, for the codes on which Kafka's clients repeat it.
func whileRetriable(ctx context.Context, ask func() error) error {
	return await.Until(ctx, func() error {
		err := ask()
		if err == nil || kerr.IsRetriable(err) {
			return err
		}
		return await.Never(err)
	})
}
