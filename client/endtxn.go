package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/await"
)

const (
	// commitFor outlasts the default session-timeout, after which a frozen coordinator is replaced.
	commitFor = 45 * time.Second
	// windUpFor is how long an abort is tried, and how long a commit outlives its caller's context.
	windUpFor = 3 * time.Second
	// markersFor bounds the wait for a commit to reach its partitions.
	markersFor = 5 * time.Second

	transactionsTopic = "__transaction_state"
	// ofTransaction is FindCoordinator's type for a transactional id.
	ofTransaction = 1
)

// transaction talks to the coordinator of one id. It sends EndTxn itself: franz-go repeats that
// unseen, and a refusal then does not tell whether an earlier try has committed.
type transaction struct {
	client *Client
	// kafka is its own, since franz-go remembers what a node served when it was first asked, perhaps before an upgrade.
	kafka    *kgo.Client
	id       string
	producer int64
	epoch    int16
}

// newTransaction fails if the cluster has no transactions, or none for this user. The caller closes kafka.
func (c *Client) newTransaction(ctx context.Context, id string) (*transaction, error) {
	kafka, err := c.connect()
	if err != nil {
		return nil, err
	}
	t := &transaction{client: c, kafka: kafka, id: id}
	if err := t.checkServed(ctx); err != nil {
		kafka.Close()
		return nil, err
	}
	return t, nil
}

// checkServed tells three causes apart, for which Kafka's protocol has one code.
func (t *transaction) checkServed(ctx context.Context) error {
	_, err := t.coordinator(ctx)
	if kerr.IsRetriable(err) { // The coordinator is offline, and begin waits for it.
		return nil
	}
	if !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return t.failure(err)
	}
	if strings.Contains(err.Error(), transactionsTopic) {
		return failf(ErrRefused, "transactions need the name %s, which a topic from before the upgrade has: delete it", transactionsTopic)
	}
	if lacksAPI(ctx, t.kafka, kmsg.EndTxn) {
		return failf(ErrRefused, "transactions need cluster level 2; upgrade every node, and then run `ebb upgrade finish`")
	}
	return t.failure(err)
}

func (t *transaction) coordinator(ctx context.Context) (*kgo.Broker, error) {
	req := &kmsg.FindCoordinatorRequest{CoordinatorKey: t.id, CoordinatorType: ofTransaction}
	resp, err := req.RequestWith(ctx, t.kafka)
	if err != nil {
		return nil, err
	}
	if refusal := kerr.ErrorForCode(resp.ErrorCode); refusal != nil {
		return nil, fmt.Errorf("%w: %s", refusal, *cmp.Or(resp.ErrorMessage, new("")))
	}
	return t.kafka.Broker(int(resp.NodeID)), nil
}

// begin has a producer take the id over, and start its one transaction. It waits for a coordinator as long as a commit does.
func (t *transaction) begin(ctx context.Context, producer *kgo.Client) (err error) {
	trying, cancel := context.WithTimeout(ctx, commitFor)
	defer cancel()
	for {
		t.producer, t.epoch, err = producer.ProducerID(trying)
		switch {
		case err == nil:
			return t.failure(producer.BeginTransaction())
		case !kerr.IsRetriable(err) && trying.Err() == nil:
			return t.failure(err)
		}
		if !await.Pause(trying, retryDelay) {
			return cmp.Or(ctx.Err(), t.unreachable())
		}
	}
}

func (t *transaction) unreachable() error {
	return failf(ErrUnavailable, "%s: its coordinator is offline, or cannot be reached", transactionSubject(t.id))
}

// abort spares readers the wait for the timeout. If it fails, the coordinator aborts by then.
func (t *transaction) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUpFor)
	defer cancel()
	_, err := t.end(ctx, false)
	if err == nil {
		t.awaitMarkers(ctx)
	}
}

// commit outlives ctx a little, so that an interrupt seldom leaves the outcome unknown.
func (t *transaction) commit(ctx context.Context) error {
	trying, giveUp := context.WithTimeout(context.WithoutCancel(ctx), commitFor)
	defer giveUp()
	release := context.AfterFunc(ctx, func() { time.AfterFunc(windUpFor, giveUp) })
	defer release()
	inDoubt, err := t.end(trying, true)
	switch {
	case err == nil:
		t.awaitMarkers(trying)
		return nil
	case inDoubt:
		return failf(ErrOutcomeUnknown, "it is not known whether the transaction was committed, since the coordinator of %s has not confirmed it",
			transactionSubject(t.id))
	case trying.Err() != nil:
		return cmp.Or(ctx.Err(), t.unreachable())
	}
	return t.failure(err)
}

// end tries until the coordinator has answered for good, or ctx ends. With an error, inDoubt means that a try may have taken effect.
func (t *transaction) end(ctx context.Context, commit bool) (inDoubt bool, _ error) {
	for {
		sent, err := t.tryEnd(ctx, commit)
		code, answered := errors.AsType[*kerr.Error](err)
		final := answered && !code.Retriable && code != kerr.ConcurrentTransactions && code != kerr.UnknownServerError
		switch {
		case err == nil, code == kerr.InvalidTxnState: // The second says that the transaction has the other outcome.
			return false, err
		case final:
			return inDoubt, err
		}
		inDoubt = inDoubt || sent
		if !await.Pause(ctx, retryDelay) {
			return inDoubt, err
		}
	}
}

func (t *transaction) tryEnd(ctx context.Context, commit bool) (sent bool, _ error) {
	coordinator, err := t.coordinator(ctx)
	if err != nil {
		return false, err
	}
	req := &kmsg.EndTxnRequest{TransactionalID: t.id, ProducerID: t.producer, ProducerEpoch: t.epoch, Commit: commit}
	resp, err := req.RequestWith(ctx, coordinator)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return false, err
	}
	if err != nil {
		return true, err
	}
	return true, kerr.ErrorForCode(resp.ErrorCode)
}

// awaitMarkers lets a read that follows see the outcome, which is decided whether or not this succeeds.
func (t *transaction) awaitMarkers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, markersFor)
	defer cancel()
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{t.id}}
	for pause := time.Millisecond; ; pause = min(2*pause, retryDelay) {
		resp, err := req.RequestWith(ctx, t.kafka)
		marking := err == nil && len(resp.TransactionStates) == 1 && strings.HasPrefix(resp.TransactionStates[0].State, "Prepare")
		if !marking || !await.Pause(ctx, pause) {
			return
		}
	}
}

// isEnded reports whether a refusal means that somebody else has ended the transaction.
func isEnded(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	return slices.Contains([]*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState}, code)
}

func (t *transaction) failure(err error) error {
	if errors.Is(err, kerr.InvalidProducerIDMapping) {
		return failf(ErrCancelled, "%s: its coordinator has lost the transaction, which may now hang; `ebb txn list` shows whether it does",
			transactionSubject(t.id))
	}
	if isEnded(err) {
		return failf(ErrCancelled, "%s: the transaction was aborted by an operator, by its timeout, or by another producer with that id",
			transactionSubject(t.id))
	}
	return t.client.kafkaFailure(transactionSubject(t.id), err, "")
}
