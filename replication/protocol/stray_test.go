package protocol

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// foreignLog holds one record that no leader of the stage has written.
func (s *stage) foreignLog(committed ids.Offset) memoryStorage {
	s.t.Helper()
	log, batch := &memoryLog{}, oneRecord()
	batch.Stamp(0, 0)
	if err := log.Append(logstate.Chunk{Next: 1, Epochs: logstate.Epochs{{}}, Batches: []byte(batch)}); err != nil {
		s.t.Fatal(err)
	}
	log.Commit(committed)
	return memoryStorage{s.id: log}
}

func (s *stage) acceptLoss(keep ids.Node) {
	loss := metadata.Loss{Partition: s.id, Version: s.partition().Version, Keep: metadata.Nodes{keep}}
	s.commit(metadata.Command{AcceptLoss: &metadata.AcceptLoss{Losses: []metadata.Loss{loss}}})
	s.pass(retryAfter)
}

func TestAStrayLogGoesOnlyIfItIsNotInDoubt(t *testing.T) {
	s := newStage(t)
	s.start(4, s.foreignLog(1), 4)
	if s.log(4) != nil {
		t.Error("a log that has moved on is kept")
	}

	s.start(4, s.foreignLog(1), 4, s.id)
	if s.log(4) == nil || !slices.Equal(s.nodes[4].Strays(), []ids.Partition{s.id}) {
		t.Fatal("a log from before a rebuild of the quorum is not kept as a stray")
	}
	s.nodes[4].Discard([]ids.Partition{s.id})
	if s.log(4) != nil || len(s.nodes[4].Strays())+len(s.nodes[4].Doubted()) > 0 {
		t.Error("a discarded log is still there")
	}
}

func TestAnOperatorCanHaveAStrayLogServed(t *testing.T) {
	s := newStage(t)
	s.start(4, s.foreignLog(1), 4, s.id)
	s.acceptLoss(4)
	s.wantISR(4, 1, 2)
	s.wantCommitted(1, 1)
}

func TestADoubtEndsWhenTheLogFitsItsLeaders(t *testing.T) {
	s := newStage(t)
	s.write(1, 2)
	s.start(3, s.nodes[3].storage, 3, s.id)
	s.settle()
	if doubted := s.nodes[3].Doubted(); len(doubted) > 0 {
		t.Errorf("still in doubt: %v", doubted)
	}
}

func TestALogInDoubtIsNotCutEvenAboveItsHighWatermark(t *testing.T) {
	s := newStage(t)
	s.start(3, s.foreignLog(0), 3, s.id)
	s.settle()
	if !s.replica(3).Status().Forked || s.log(3).bounds.End != 1 {
		t.Errorf("the log is %+v, and has not forked", s.log(3).bounds)
	}
}

func TestAMoveDoesNotOverwriteALogInDoubt(t *testing.T) {
	s := newStage(t)
	s.start(4, s.foreignLog(1), 4, s.id)
	move := metadata.Retarget{Partition: s.id, Was: metadata.Nodes{1, 2, 3}, To: metadata.Nodes{1, 2, 4}}
	s.commit(metadata.Command{Work: &metadata.Work{Moves: []metadata.Retarget{move}}})
	s.settle()
	if _, pulls := s.replica(4).Pull(0); pulls || !s.replica(4).Status().Forked {
		t.Error("the log is filled without being compared with the leader's")
	}
}

func TestEitherSideOfAForkCanBeKept(t *testing.T) {
	for keep, want := range map[ids.Node]ids.Offset{1: 0, 3: 1} {
		s := newStage(t)
		s.start(3, s.foreignLog(1), 33)
		s.settle()
		if !s.replica(3).Status().Forked {
			t.Fatal("there is no fork")
		}
		s.acceptLoss(keep)
		s.wantISR(1, 2, 3)
		for n := ids.Node(1); n <= 3; n++ {
			s.wantCommitted(n, want)
		}
	}
}

func TestDamageDoesNotWipeALogThatHasForked(t *testing.T) {
	s := newStage(t)
	s.start(3, s.foreignLog(1), 33)
	s.settle()
	s.log(3).damaged = true
	s.replica(3).Synced()
	s.pass(retryAfter)
	if !s.replica(3).Status().Forked || s.log(3).bounds.End != 1 {
		t.Fatalf("the log is %+v, and has not forked", s.log(3).bounds)
	}
	s.acceptLoss(1)
	s.wantISR(1, 2, 3)
}

func TestAnAcceptedLossDoesNotCoverLaterRecords(t *testing.T) {
	s := newStage(t)
	s.write(1, 1)
	s.acceptLoss(1)
	s.write(1, 1)
	s.wantForkUnderAnEmptyLeader(2)
}
