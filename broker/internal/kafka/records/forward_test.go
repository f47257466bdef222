package records_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/broker/internal/kafka/records"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication"
)

// successor stands for the forwarder, and for the node to which the held partition goes. The test answers for it.
type successor struct {
	since    time.Time // It is zero until the handover.
	requests chan []int64
	answers  chan successorsAnswer
}

type successorsAnswer struct {
	taken int
	code  int16
	err   error
}

func newSuccessor() *successor {
	return &successor{requests: make(chan []int64), answers: make(chan successorsAnswer)}
}

func (s *successor) Since(id ids.Partition) (time.Time, bool) {
	return s.since, id.Index == heldPartition && !s.since.IsZero()
}

func (s *successor) Send(_ context.Context, _ time.Duration, _ ids.Partition, _ forward.Kind, request []byte) ([]byte, error) {
	req := kmsg.ProduceRequest{Version: 13}
	if err := req.ReadFrom(request); err != nil {
		return nil, err
	}
	var numbers []int64
	for _, p := range req.Topics[0].Partitions {
		numbers = append(numbers, record.Batch(p.Records).MaxTimestamp())
	}
	s.requests <- numbers
	answer := <-s.answers
	results := make([]kmsg.ProduceResponseTopicPartition, answer.taken)
	for i := range results {
		results[i].ErrorCode = answer.code
	}
	resp := kmsg.ProduceResponse{Version: 13, Topics: []kmsg.ProduceResponseTopic{{Partitions: results}}}
	return resp.AppendTo(nil), answer.err
}

// withSuccessor has the held partition handed over, and its first batch on its way.
func withSuccessor(t *testing.T, test func(*handover)) {
	withHandover(t, func(h *handover) {
		h.successor.since = time.Now()
		h.write(-1, heldPartition, 1)
		h.expectForwarded(1)
		test(h)
	})
}

func (h *handover) expectForwarded(want ...int64) {
	h.T.Helper()
	if got := <-h.successor.requests; !slices.Equal(got, want) {
		h.T.Fatalf("forwarded %v, want %v", got, want)
	}
}

func (h *handover) answer(taken int, err error) {
	h.successor.answers <- successorsAnswer{taken: taken, err: err}
	synctest.Wait()
}

func TestBatchesAreForwardedInOrderHoweverLongItTakes(t *testing.T) {
	withSuccessor(t, func(h *handover) {
		h.write(-1, heldPartition, 2)
		h.write(-1, freePartition, 3)
		h.write(-1, heldPartition, 4)
		h.write(1, heldPartition, 5)
		time.Sleep(2 * records.MaxHold)
		h.answer(1, nil)
		h.expectForwarded(2, 4)
		h.answer(1, nil)
		h.expectForwarded(4)
		h.answer(1, nil)
		h.expectForwarded(5)
		h.answer(1, nil)
		h.expectCodes(0, 0, 0, taken, 0, 0)
		h.expectAppended(3)
	})
}

func TestNothingIsForwardedBehindABatchThatFailed(t *testing.T) {
	for failure, code := range map[error]int16{forward.ErrUnknownOutcome: kerr.RequestTimedOut.Code, forward.ErrNoLeader: sentAway} {
		withSuccessor(t, func(h *handover) {
			h.write(-1, heldPartition, 2)
			h.answer(0, failure)
			h.expectCodes(0, code, sentAway)
		})
	}
}

func TestNothingIsForwardedBehindABatchThatTheLeaderLeftInDoubt(t *testing.T) {
	withSuccessor(t, func(h *handover) {
		h.write(-1, heldPartition, 2)
		h.successor.answers <- successorsAnswer{taken: 1, code: kerr.RequestTimedOut.Code}
		h.expectCodes(0, kerr.RequestTimedOut.Code, sentAway)
	})
}

func TestBatchesAreAppendedInOrderWhenTheLeadershipReturns(t *testing.T) {
	withSuccessor(t, func(h *handover) {
		h.write(-1, heldPartition, 2)
		h.successor.since = time.Time{}
		close(h.released)
		h.write(-1, heldPartition, 3)
		h.answer(0, forward.ErrStays)
		h.expectAppended(1, 2, 3)
		h.expectCodes(0, taken, taken, taken)
	})
}

func TestAClientThatNamesItselfIsSentOnAfterTheGrace(t *testing.T) {
	withSuccessor(t, func(h *handover) {
		h.answer(1, nil)
		h.expectCodes(0, 0)
		time.Sleep(2 * moveon.Grace)
		h.write(-1, heldPartition, 2)
		h.expectForwarded(2)
		h.answer(1, nil)
		h.expectCodes(0, 0)

		h.Send(h.conn, kafkatest.FrameOf(&kmsg.ApiVersionsRequest{Version: 3}, 1))
		h.Expect(h.conn, 0, 0, 1)
		h.write(-1, heldPartition, 3)
		h.expectCodes(records.MaxHold, sentAway) // The real replicas refuse at once.
	})
}

func TestAnAnswerForTooManyBatchesLeavesThemInDoubt(t *testing.T) {
	withSuccessor(t, func(h *handover) {
		h.answer(2, nil)
		h.expectCodes(0, kerr.RequestTimedOut.Code)
	})
}

func TestAHeldBatchIsNotStampedUntilItIsWritten(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.State.Topic("t").Config.LogAppendTime = true
		h.refusal = replication.ErrNotLeader
		h.write(-1, heldPartition, 1)
		h.successor.since = time.Now()
		close(h.released)
		h.expectForwarded(1) // The stamp would replace this number.
		h.answer(1, nil)
		h.expectCodes(0, 0)
	})
}
