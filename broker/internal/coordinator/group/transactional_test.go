package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/record"
)

func pendingRequest(producer, offset int64) *kmsg.TxnOffsetCommitRequest {
	topics := []kmsg.TxnOffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
	return &kmsg.TxnOffsetCommitRequest{Group: "g", ProducerID: producer, Generation: -1, Topics: topics}
}

func (w *world) pendWith(req *kmsg.TxnOffsetCommitRequest, guard Guard, number int64, want *kerr.Error) {
	w.t.Helper()
	resp := w.m.CommitPending(w.now, req, guard, record.Serial{Number: number})
	if got := kerr.TypedErrorForCode(resp.Topics[0].Partitions[0].ErrorCode); got != want {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) pend(producer, number, offset int64) {
	w.t.Helper()
	w.pendWith(pendingRequest(producer, offset), w.m.Guard(w.now), number, nil)
}

func (w *world) mark(producer, number int64, commit bool) {
	w.m.Mark(w.now, record.Marker{Producer: producer, Commit: commit, Serial: record.Serial{Number: number}})
}

const unstable = -2

var firstOfA = kmsg.OffsetFetchRequestGroup{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "a", Partitions: []int32{0}}}}

// stable holds the answer to a client that requires a stable offset, here and after compaction and a move.
func (w *world) stable(want int64) {
	w.t.Helper()
	for range 2 {
		resp := w.m.Fetch(firstOfA)
		w.m.Withhold(&resp, false)
		p := resp.Topics[0].Partitions[0]
		if p.ErrorCode == kerr.UnstableOffsetCommit.Code {
			p.Offset = unstable
		}
		if p.Offset != want {
			w.t.Fatalf("the offset is %d, want %d", p.Offset, want)
		}
		w.compact()
		w.move()
	}
}

func TestAnOffsetIsPendingUntilItsMarker(t *testing.T) {
	w := newWorld(t)
	w.pend(1, 1, 10)
	w.stable(unstable)
	w.pass(2 * offsetRetention)
	w.mark(1, 1, true)
	w.stable(10)
	w.pend(1, 2, 20)
	w.mark(1, 1, true) // It comes late.
	w.stable(unstable)
	w.mark(1, 2, false)
	w.stable(10)
}

func TestOfTwoCommitsTheLaterWinsWhicheverMarkerIsFirst(t *testing.T) {
	for _, markers := range [][]int64{{1, 2}, {2, 1}} {
		w := newWorld(t)
		w.pend(1, 1, 10)
		w.pend(2, 1, 20)
		w.stable(unstable)
		for _, producer := range markers {
			w.mark(producer, 1, true)
		}
		w.stable(20)
	}
	w := newWorld(t)
	w.pend(1, 1, 10)
	plain := []kmsg.OffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 5}}}}
	w.m.Commit(w.now, &kmsg.OffsetCommitRequest{Version: 9, Group: "g", Generation: -1, Topics: plain})
	w.mark(1, 1, true)
	w.stable(5)
}

func TestACommitIsRefusedIfItsMarkerMayHaveComeSinceItWasAdmitted(t *testing.T) {
	w := newWorld(t)
	guard := w.m.Guard(w.now)
	w.mark(1, 1, false)
	w.pendWith(pendingRequest(1, 10), guard, 1, kerr.InvalidTxnState)
	w.pendWith(pendingRequest(2, 10), Guard{epoch: guard.epoch - 1, at: guard.at}, 1, kerr.CoordinatorNotAvailable)
	w.pass(2 * sweepInterval)
	w.pendWith(pendingRequest(1, 10), guard, 1, kerr.CoordinatorNotAvailable)
	w.stable(-1)
}

func TestAnOffsetIsUnstableUntilItsMarkerIsStored(t *testing.T) {
	w := newWorld(t)
	w.pend(1, 1, 10)
	w.settle()
	w.mark(1, 1, true)
	resp := w.m.FetchStored(firstOfA)
	w.m.Withhold(&resp, true)
	if p := resp.Topics[0].Partitions[0]; p.ErrorCode != kerr.UnstableOffsetCommit.Code {
		t.Errorf("got %+v", p)
	}
}

func TestAPendingCommitIsHeldToAGenerationThatItNames(t *testing.T) {
	w := newWorld(t)
	req := pendingRequest(1, 10)
	req.Generation, req.MemberID = 3, "gone"
	w.pendWith(req, w.m.Guard(w.now), 1, kerr.IllegalGeneration)
	w.pend(2, 1, 10)
	w.pendWith(req, w.m.Guard(w.now), 1, kerr.UnknownMemberID)
}

func TestAnOffsetThatAPlainCommitOverrulesIsWithheldUntilThatIsStored(t *testing.T) {
	w := newWorld(t)
	w.pend(1, 1, 10)
	w.settle()
	plain := kmsg.NewPtrOffsetCommitRequest()
	plain.Group = "g"
	plain.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7}}}}
	w.m.Commit(w.now, plain)
	w.mark(1, 1, true)
	resp := w.m.FetchStored(firstOfA)
	w.m.Withhold(&resp, true)
	if p := resp.Topics[0].Partitions[0]; p.ErrorCode != kerr.UnstableOffsetCommit.Code {
		t.Errorf("got %+v", p)
	}
	w.stable(7)
}

func TestACommitLeavesOutAnOffsetWhoseOwnMarkerWasLost(t *testing.T) {
	for name, marker := range map[string]record.Marker{
		"a later epoch":  {Producer: 1, Epoch: 2, Commit: true, Serial: record.Serial{Coordinator: 1, Number: 1}},
		"a later serial": {Producer: 1, Commit: true, Serial: record.Serial{Number: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pend(1, 1, 10)
			w.m.Mark(w.now, marker)
			w.stable(-1)
		})
	}
}

func TestPendingOffsetsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.m.pending.count = maxPending - 1
	w.pend(1, 1, 10)
	w.pendWith(pendingRequest(2, 20), w.m.Guard(w.now), 1, kerr.InvalidCommitOffsetSize)
	w.mark(1, 1, true)
	w.pend(2, 1, 20)
}
