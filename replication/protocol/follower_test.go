package protocol

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

func (s *stage) wantSameLog(a, b ids.Node) {
	s.t.Helper()
	if x, y := s.log(a), s.log(b); x.bounds.End != y.bounds.End || !slices.Equal(x.epochs, y.epochs) {
		s.t.Fatalf("node %d has %v up to %d, and node %d has %v up to %d", a, x.epochs, x.bounds.End, b, y.epochs, y.bounds.End)
	}
}

func TestADeposedLeaderCutsItsTailAndForgetsItsProducers(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	old, batch := s.tenure(1), record.BuildFrom(record.Producer{ID: 7}, []record.Record{{}})
	s.fence(1)
	doomed := s.append(1, batch)
	s.write(2, 3)
	s.bringBack(1)
	s.settle()
	s.wantSameLog(1, 2)
	_, err := old.Outcome(doomed, true) // though its offset is committed by now
	s.wantErr(err, ErrUnknownOutcome)

	s.pass(2 * settleFor)
	if span := s.append(1, batch); span.Base != 5 {
		t.Errorf("the retry of a batch that was cut is at %d, want 5", span.Base)
	}
}

func TestAFollowerKeepsWhatLiesAboveItsHighWatermark(t *testing.T) {
	s := newStage(t)
	s.write(1, 1)
	s.wantCommitted(3, 0)
	s.nodes[2].cutOff = true
	s.fence(1)
	if end := s.log(3).bounds.End; end != 1 {
		t.Errorf("after an election the log ends at %d, want 1", end)
	}
}

func TestARetryAtANewLeaderGetsItsFirstOffsets(t *testing.T) {
	s := newStage(t)
	batch := record.BuildFrom(record.Producer{ID: 7}, []record.Record{{}})
	first := s.append(1, batch)
	s.write(1, 1)
	s.fence(1)
	if again := s.append(2, batch); again != first {
		t.Errorf("the retry is at %v, want %v", again, first)
	}
}

func TestDataOfAnEarlierSessionIsDropped(t *testing.T) {
	s := newStage(t)
	s.append(1, oneRecord())
	late, _ := s.nodes[1].Next(Link{Peer: 3, Leading: true}, nil)
	s.nodes[3].Reconnect(Link{Peer: 1})
	s.nodes[3].Next(Link{Peer: 1}, nil)
	if s.nodes[3].Receive(Link{Peer: 1}, late); late.Chunk.Next != 1 || s.log(3).bounds.End != 0 {
		t.Errorf("after a late chunk up to %d the log ends at %d", late.Chunk.Next, s.log(3).bounds.End)
	}
}

func TestAFollowerNeverCutsWhatItHasCommitted(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.wantForkUnderAnEmptyLeader(2)
}

// wantForkUnderAnEmptyLeader has node 2 lose its log unnoticed, and then lead.
// Node 3 must keep what it has committed, and say that it has forked.
func (s *stage) wantForkUnderAnEmptyLeader(committed ids.Offset) {
	s.t.Helper()
	s.pass(TickEvery)
	*s.log(2) = memoryLog{}
	s.fence(1)
	if !s.replica(3).Status().Forked {
		s.t.Error("the follower does not say that it has forked")
	}
	s.wantCommitted(3, committed)
}

func TestAFollowerBehindTheLogStartBeginsThere(t *testing.T) {
	s := newStage(t)
	s.fence(3)
	s.write(1, 4)
	_, err := s.tenure(1).Trim(3)
	s.wantErr(err, nil)
	s.bringBack(3)
	s.settle()
	s.wantISR(1, 2, 3)
	if s.wantSameLog(1, 3); s.log(3).bounds.Start != 3 {
		t.Errorf("the log starts at %d, want 3", s.log(3).bounds.Start)
	}
}

func TestADamagedCopyIsWipedOnlyOnceItCannotBeElected(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.slowQuorum, s.log(3).damaged = true, true
	s.replica(3).Synced()
	if s.settle(); s.log(3).bounds.End != 2 {
		t.Fatal("a member of the in-sync set has wiped its log")
	}
	report := s.proposed[0]
	s.slowQuorum = false
	s.settle()
	s.wantISR(1, 2, 3)
	if s.wantSameLog(1, 3); s.log(3).damaged {
		t.Error("the copy is still damaged")
	}
	s.commit(report) // a late repeat says nothing about the new copy
	s.wantISR(1, 2, 3)
}

func TestALogIsDeletedOnlyOnEvidence(t *testing.T) {
	s := newStage(t)
	storage, unknown := s.nodes[3].storage, ids.Partition{Topic: ids.Topic{9}}
	storage[unknown] = &memoryLog{}
	s.start(3, storage, 3)
	s.commit(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: s.id.Topic}})
	if left := storage.Partitions(); !slices.Equal(left, []ids.Partition{unknown}) {
		t.Errorf("left are %v, want only %v", left, unknown)
	}
}

// addReceiver starts to move the partition from node 3 to node 4.
func (s *stage) addReceiver() {
	move := metadata.Retarget{Partition: s.id, Was: metadata.Nodes{1, 2, 3}, To: metadata.Nodes{1, 2, 4}}
	s.commit(metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: []metadata.Retarget{move}}}}})
}

// fill copies to node 4 as far as it may, and returns the backlog that the source reports.
func (s *stage) fill(source ids.Node, leave int64) (left int64) {
	s.t.Helper()
	for more := true; more; s.settle() {
		pull, _ := s.replica(4).Pull(leave)
		answer, err := s.replica(source).Serve(pull, nil)
		s.wantErr(err, nil)
		more, err = s.replica(4).Fill(source, pull, answer)
		s.wantErr(err, nil)
		left = answer.Left
	}
	return left
}

func TestAReceiverKeepsThePaceAndResumesFromAnySource(t *testing.T) {
	s := newStage(t)
	s.write(1, 5)
	s.pass(TickEvery)
	s.addReceiver()
	leave := 2 * int64(len(oneRecord()))
	if left := s.fill(3, leave); left != leave || s.log(4).bounds.End != 3 {
		t.Fatalf("told to leave %d bytes, it left %d and ends at %d", leave, left, s.log(4).bounds.End)
	}
	s.wantISR(1, 2, 3)
	s.fill(2, 0)
	s.wantISR(1, 2, 3, 4)
	s.wantSameLog(2, 4)
}

// The pace lets a copy finish only when its backlog is near zero, and here
// nothing more is committed until it has finished.
func TestWhatIsNotCommittedIsNoBacklog(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.fence(2, 3)
	s.write(1, 50)
	s.addReceiver()
	if left := s.fill(1, 1); left != 0 {
		t.Fatalf("%d bytes are left that no pull can get", left)
	}
	s.fill(1, 0)
	s.wantCommitted(1, 52)
}

func TestAnAnswerOutOfRangeWipesNothing(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.nodes[2].Receive(Link{Peer: 1}, Message{Kind: Diverged, Partition: s.id, Session: s.replica(2).session, Position: Position{End: -5}})
	if s.log(2).bounds.Durable == ids.NoOffset {
		t.Error("the log was wiped")
	}
}

func TestAFollowCountsAgainAfterTheLeaderHasHungUp(t *testing.T) {
	s := newStage(t)
	leading := Link{Peer: 3, Leading: true}
	s.nodes[3].Reconnect(Link{Peer: 1})
	follow, _ := s.nodes[3].Next(Link{Peer: 1}, nil)
	s.nodes[1].Receive(leading, follow) // a repeat, ahead of the old connection's end
	s.nodes[1].Reconnect(leading)
	s.nodes[1].Receive(leading, follow)
	s.write(1, 1)
	s.wantCommitted(1, 1)
}
