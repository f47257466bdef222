package protocol

import (
	"testing"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

func TestACommitWaitsForEveryMembersDisk(t *testing.T) {
	for slow := range 3 {
		s := newStage(t)
		s.nodes[slow+1].diskHangs = true
		span := s.write(1, 1)
		if done, _ := s.tenure(1).Outcome(span, true); done {
			t.Errorf("acks=all is answered before node %d has synced", slow+1)
		}
		if done, _ := s.tenure(1).Outcome(span, false); done != (slow != 0) {
			t.Errorf("while node %d hangs, acks=1 is answered: %t", slow+1, done)
		}
		s.nodes[slow+1].diskHangs = false
		s.settle()
		s.wantCommitted(1, 1)
	}
}

func TestAnAdditionCountsOnceProposed(t *testing.T) {
	s := newStage(t)
	s.fence(3)
	s.slowQuorum = true
	s.bringBack(3)
	s.settle()
	s.wantISR(1, 2)
	s.nodes[3].diskHangs = true
	s.write(1, 1)
	s.pass(time.Second)
	s.wantCommitted(1, 0)
}

func TestARemovalCountsOnceCommitted(t *testing.T) {
	s := newStage(t)
	s.slowQuorum, s.nodes[3].cutOff = true, true
	s.write(1, 1)
	if s.pass(s.state.Settings.ReplicaLagTime - time.Second); len(s.proposed) > 0 {
		t.Fatal("a follower is dropped before replica-lag-time")
	}
	s.pass(2 * time.Second)
	s.wantCommitted(1, 0)
	s.proposed, s.slowQuorum = nil, false // it was lost, and must be repeated
	s.pass(2 * retryAfter)
	s.wantISR(1, 2)
	s.wantCommitted(1, 1)
}

func TestNothingIsCommittedBelowTheMinimum(t *testing.T) {
	s := newStage(t)
	s.fence(2, 3)
	_, err := s.tenure(1).Append(oneRecord(), true)
	s.wantErr(err, ErrNotEnoughReplicas)
	s.write(1, 1)
	s.wantCommitted(1, 0)
	s.bringBack(2)
	s.settle()
	s.wantCommitted(1, 1)
}

func TestAFollowerJoinsOnlyWithAllThatAnEarlierLeaderMayHaveCommitted(t *testing.T) {
	s := newStage(t)
	s.fence(3)
	s.write(1, 1)
	s.fence(1)
	s.wantCommitted(2, 0) // it was never told of the high watermark, and alone cannot move it
	_, err := s.tenure(2).Offsets()
	s.wantErr(err, ErrOffsetNotAvailable)

	s.nodes[3].diskHangs = true
	s.bringBack(3)
	s.settle()
	s.wantISR(2)
	s.nodes[3].diskHangs = false
	s.settle()
	s.wantISR(2, 3)
	s.wantCommitted(2, 1)
}

func TestIdleFollowersNeverLag(t *testing.T) {
	s := newStage(t)
	s.write(1, 1)
	s.pass(2 * s.state.Settings.ReplicaLagTime)
	s.nodes[3].diskHangs = true
	s.write(1, 1)
	s.pass(time.Second)
	s.wantISR(1, 2, 3)
}

func TestALeaderThatStoodStillBlamesNoFollower(t *testing.T) {
	s := newStage(t)
	s.nodes[3].diskHangs = true
	s.write(1, 1)
	s.now = s.now.Add(time.Hour)
	s.pass(time.Second)
	s.wantISR(1, 2, 3)
}

func TestAFullMemberRefusesWrites(t *testing.T) {
	s := newStage(t)
	for _, want := range []error{ErrFull, nil} {
		s.nodes[2].SetFull(want != nil)
		s.settle()
		_, err := s.tenure(1).Append(oneRecord(), true)
		s.wantErr(err, want)
	}
}

func TestAHandoverLeavesNoWriteInDoubt(t *testing.T) {
	s := newStage(t)
	old := s.tenure(1)
	span := s.append(1, oneRecord())
	s.slowQuorum = true
	s.commit(metadata.Command{Stop: new(s.state.Node(1).Process())})
	s.pass(10 * holdFor) // once it is proposed, only the metadata ends it
	_, err := old.Append(oneRecord(), true)
	s.wantErr(err, ErrHeld)

	s.slowQuorum = false
	s.settle()
	if done, err := old.Outcome(span, true); !done || err != nil {
		t.Errorf("the write in flight: done %t, error %v", done, err)
	}
	_, err = old.Append(oneRecord(), true)
	s.wantErr(err, ErrNotLeader)
	if o, err := s.tenure(2).Offsets(); err != nil || o.Committed != 1 {
		t.Errorf("the successor shows %+v, error %v", o, err)
	}
}

func TestAHandoverToASlowSuccessorIsGivenUp(t *testing.T) {
	s := newStage(t)
	s.nodes[2].diskHangs = true
	s.write(1, 1)
	s.commit(metadata.Command{Stop: new(s.state.Node(1).Process())})
	_, err := s.tenure(1).Append(oneRecord(), true)
	s.wantErr(err, ErrHeld)
	s.pass(holdFor + 2*TickEvery)
	s.write(1, 1)
}
