package records_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/kafka/records"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication"
)

const heldPartition, freePartition = 0, 1

// handover is a topic whose first partition is held until released is closed.
// Its log notes each batch's number, and answers with the code of taken.
type handover struct {
	*kafkatest.Rig
	conn     net.Conn
	released chan struct{}
	// refusal may be nil only for batches that get no answer.
	refusal   error
	successor *successor
	version   int16
	// unaware is how many more times the node says at once that it does not lead.
	unaware atomic.Int32
	// unanswered is how many more times a transaction's coordinator does not answer.
	unanswered atomic.Int32

	mu       sync.Mutex
	appended []int64
}

var taken, sentAway = kerr.NotEnoughReplicas.Code, kerr.NotLeaderForPartition.Code

func withHandover(t *testing.T, test func(*handover)) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		state := metadata.Found("c", metadata.Register{Member: 1, Disk: 1, Address: "a:1", PeerAddress: "a:2", Release: release.This()})
		state, _, err := state.Apply(2, metadata.Command{CreateTopic: &metadata.CreateTopic{Name: "t", ID: ids.NewTopic(), Partitions: 2}})
		if err != nil {
			r.T.Fatal(err)
		}
		h := &handover{Rig: r, released: make(chan struct{}), version: 12, refusal: replication.ErrNotEnoughReplicas, successor: newSuccessor()}
		r.State = state
		produce := records.NewProduce(records.NewPartitions(ids.NoNode, r.Metadata, nil, h.successor, r.Codes), nil, r.Memory, h.admit)
		r.Replace(kmsg.Produce, produce.Handler())
		produce.SetWriter(func(ctx context.Context, _ time.Time, id ids.Partition) (records.Writer, error) {
			if h.unaware.Add(-1) >= 0 || id.Index == heldPartition && !h.awaitRelease(ctx) {
				return nil, replication.ErrNotLeader
			}
			return h, nil
		})
		h.conn = r.Dial()
		test(h)
	})
}

func (h *handover) awaitRelease(ctx context.Context) bool {
	select {
	case <-h.released:
	case <-ctx.Done():
	}
	select {
	case <-h.released:
		return true
	default:
		return false
	}
}

func (*handover) Offsets() (replication.Offsets, error) { return replication.Offsets{}, nil }

func (*handover) KnowsProducer(int64) bool { return false }

func (*handover) NeedsAdmission(record.Batch) bool { return true }

func (h *handover) Produce(_ context.Context, p replication.Produced) (replication.Write, error) {
	b := p.Batch
	h.mu.Lock()
	defer h.mu.Unlock()
	h.appended = append(h.appended, b.MaxTimestamp())
	return replication.Write{}, h.refusal
}

func (h *handover) write(acks int16, partition int32, number int64) {
	batch := record.Build([]record.Record{{Timestamp: number}})
	h.Send(h.conn, kafkatest.FrameOf(&kmsg.ProduceRequest{Version: h.version, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}, 1))
}

func (h *handover) expectAppended(want ...int64) {
	h.T.Helper()
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.appended, want) {
		h.T.Fatalf("appended %v, want %v", h.appended, want)
	}
}

func (h *handover) expectCodes(after time.Duration, want ...int16) {
	h.T.Helper()
	start := time.Now()
	for _, code := range want {
		var head struct{ Size, CorrelationID int32 }
		if err := binary.Read(h.conn, binary.BigEndian, &head); err != nil {
			h.T.Fatal(err)
		}
		body, err := io.ReadAll(io.LimitReader(h.conn, int64(head.Size-4)))
		resp := kmsg.ProduceResponse{Version: h.version}
		if resp.IsFlexible() {
			body = body[1:]
		}
		if err != nil || resp.ReadFrom(body) != nil || resp.Topics[0].Partitions[0].ErrorCode != code {
			h.T.Fatalf("got %+v and %v, want code %d", resp, err, code)
		}
	}
	if took := time.Since(start); took != after {
		h.T.Fatalf("it took %v, want %v", took, after)
	}
}

func TestHeldPartitionKeepsItsOrderAndDelaysNoOther(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.write(-1, heldPartition, 1)
		h.write(-1, freePartition, 2)
		h.write(-1, heldPartition, 3)
		h.expectAppended(2)
		close(h.released)
		h.write(-1, heldPartition, 4)
		h.expectAppended(2, 1, 3, 4)
		h.expectCodes(0, taken, taken, taken, taken)
	})
}

func TestLongHoldIsRefusedOnceOthersWaitBehindIt(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.write(-1, heldPartition, 1)
		h.write(-1, heldPartition, 2)
		time.Sleep(records.MaxHold / 2) // alone, it may wait
		h.write(-1, freePartition, 3)
		h.expectCodes(records.MaxHoldOfOthers, sentAway, sentAway, taken)

		h.write(-1, heldPartition, 1)
		h.write(-1, freePartition, 4)
		h.expectCodes(records.Glance, sentAway, taken)

		close(h.released)
		h.write(-1, heldPartition, 1)
		h.expectCodes(0, taken)
		h.expectAppended(3, 4, 1)
	})
}

func TestHoldOfAClientWithoutHintsIsNotCutShort(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.version = 7
		h.write(-1, heldPartition, 1)
		h.write(-1, freePartition, 2)
		time.Sleep(records.MaxHold / 2)
		close(h.released)
		h.expectCodes(0, taken, taken)
	})
}

func TestAShortWaitOfAnotherClientDoesNotCutThatHoldShort(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.write(-1, heldPartition, 1)
		h.write(-1, freePartition, 2)
		h.expectCodes(records.MaxHoldOfOthers, sentAway, taken)

		h.version = 7
		h.write(-1, heldPartition, 3)
		h.expectCodes(records.MaxHold, sentAway)
		h.write(-1, heldPartition, 3)
		h.expectCodes(records.Glance, sentAway)
	})
}

func TestANodeThatHearsLateOfItsElectionTakesTheBatch(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.unaware.Store(2) // The reader asks, and then the line.
		h.write(-1, freePartition, 1)
		h.expectCodes(0, taken)
	})
}

func TestNoBatchOvertakesOneWhoseRefusalIsYetToBeSent(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.Send(h.conn, kafkatest.Slow(1, 5))
		h.write(-1, heldPartition, 1)
		time.Sleep(records.MaxHold + time.Second)
		close(h.released)
		h.write(-1, heldPartition, 2)
		kafkatest.NextAnswer(h.conn)
		h.expectCodes(0, sentAway, sentAway)
		h.expectAppended()
	})
}

func TestHeldWriteWithoutAcksOutlivesItsConnection(t *testing.T) {
	withHandover(t, func(h *handover) {
		h.write(0, heldPartition, 1)
		h.write(-1, freePartition, 2)
		h.expectCodes(0, taken)
		h.conn.Close()
		time.Sleep(2 * records.MaxHold)
		close(h.released)
		h.expectAppended(2, 1)
	})
}
