package protocol

import (
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *stage) question(witnesses ...ids.Node) {
	const leader = 1
	for _, n := range witnesses {
		s.nodes[leader].Witnessed(n, s.now, s.nodes[n].Testify(s.nodes[leader].Question(n)))
	}
}

func (s *stage) wantConfirm(t *Tenure, want error, wantMissing ...ids.Node) {
	s.t.Helper()
	missing, err := t.Confirm(s.now)
	s.wantErr(err, want)
	if !slices.Equal(missing, wantMissing) {
		s.t.Fatalf("the leader misses %v, want %v", missing, wantMissing)
	}
}

func TestTwoLeadersNeverAnswerAtOnce(t *testing.T) {
	s := newStage(t)
	old := s.tenure(1)
	s.nodes[1].Vouch(s.now)
	s.fence(1) // at once, as for a port that refuses
	s.nodes[2].Vouch(s.now)
	for range 10 {
		_, oldErr := old.Confirm(s.now)
		_, newErr := s.tenure(2).Confirm(s.now)
		if oldErr == nil && newErr == nil {
			t.Fatal("both leaders answer")
		}
		s.pass(TickEvery)
		s.nodes[2].Vouch(s.now)
	}
	s.wantConfirm(s.tenure(2), nil)
	s.wantConfirm(old, ErrUnconfirmed, 1, 2, 3)
	s.question(1, 2, 3)
	s.wantConfirm(old, ErrUnconfirmed)
}

func TestALeaseCountsTheTimeInWhichTheNodeStoodStill(t *testing.T) {
	s := newStage(t)
	arrived := s.now
	s.nodes[1].Vouch(s.now)
	s.now = s.now.Add(time.Minute)
	s.nodes[1].Tick()
	s.wantConfirm(s.tenure(1), ErrUnconfirmed, 1, 2, 3)
	_, err := s.tenure(1).Confirm(arrived)
	s.wantErr(err, nil) // a slow answer still holds for the request that waited for it
}

func TestFollowersConfirmALeaderThatHasNoQuorum(t *testing.T) {
	s := newStage(t)
	s.question(1, 2)
	s.wantConfirm(s.tenure(1), ErrUnconfirmed, 3)
	s.question(3)
	s.wantConfirm(s.tenure(1), nil)

	// The followers got a last change that the leader did not.
	s.nodes[1].cutOff = true
	s.commit(metadata.Command{Maintenance: &metadata.Maintenance{Node: 4, On: true}})
	for range 2 {
		s.pass(LeaseFor)
		s.wantConfirm(s.tenure(1), ErrUnconfirmed, 1, 2, 3)
		s.question(1, 2, 3)
		s.wantConfirm(s.tenure(1), nil)
	}
}

func TestAReplicaThatIsStillEligibleIsAWitness(t *testing.T) {
	s := newStage(t)
	s.fence(2)
	s.fence(3)
	s.question(1)
	s.wantConfirm(s.tenure(1), ErrUnconfirmed, 3)
}

func TestFollowersOfAnOlderReleaseAreProdded(t *testing.T) {
	s := newStage(t)
	leader := s.tenure(1)
	prod := func() {
		s.pass(LeaseFor)
		s.question(1)
		s.nodes[1].Prod(2)
		s.nodes[1].Prod(3)
		s.settle()
	}
	prod()
	s.wantConfirm(leader, nil)
	s.write(1, 3)
	s.wantCommitted(1, 3)

	s.fence(1)
	s.nodes[1].cutOff = false // from its followers, though not from the metadata
	prod()
	s.wantConfirm(leader, ErrUnconfirmed, 2, 3)
}

func TestALeaseEndsWithTheProposalOfASuccessor(t *testing.T) {
	s := newStage(t)
	old := s.tenure(1)
	s.nodes[1].Vouch(s.now)
	s.slowQuorum = true
	s.commit(metadata.Command{Maintenance: &metadata.Maintenance{Node: 1, On: true}})
	s.pass(TickEvery)
	s.wantConfirm(old, ErrUnconfirmed, 1, 2, 3)

	s.slowQuorum = false
	s.settle()
	s.nodes[2].Vouch(s.now)
	s.wantConfirm(s.tenure(2), nil) // so the successor need not wait
}

func TestAHandoverThatLosesItsQuorumLetsWritesGoOn(t *testing.T) {
	s := newStage(t)
	leader := s.tenure(1)
	s.slowQuorum = true
	s.commit(metadata.Command{Maintenance: &metadata.Maintenance{Node: 1, On: true}})
	s.pass(TickEvery)
	_, err := leader.Append(oneRecord(), true)
	s.wantErr(err, ErrHeld)

	s.nodes[1].SetQuorum(false)
	s.pass(strandedAfter + TickEvery)
	s.write(1, 1)
	s.wantCommitted(1, 1)

	// The proposal may be committed at any moment, so a write that only the leader has is not acknowledged.
	s.nodes[2].cutOff = true
	lone := s.write(1, 1)
	s.nodes[2].cutOff, s.slowQuorum = false, false
	if done, _ := leader.Outcome(lone, false); done {
		t.Fatal("a write is acknowledged that the successor lacks")
	}
	s.settle()
	_, err = leader.Outcome(lone, false)
	s.wantErr(err, ErrUnknownOutcome)
	s.wantCommitted(2, 1)
}
