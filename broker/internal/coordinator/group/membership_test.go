package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumersStartedTogetherShareOneRebalance(t *testing.T) {
	w := newWorld(t)
	var all []*classic
	for range 5 {
		c := w.consumer("")
		c.join()
		w.pass(gatherDelay - time.Millisecond)
		c.stillWaits()
		all = append(all, c)
	}
	w.pass(time.Millisecond)
	for i, c := range all {
		resp := c.joined(nil)
		if leads := len(resp.Members) == len(all); resp.Generation != 1 || leads != (i == 0) {
			t.Errorf("consumer %d: generation %d, told of %d members", i, resp.Generation, len(resp.Members))
		}
	}
}

func TestNewcomersCannotDelayTheFirstRebalanceForEver(t *testing.T) {
	w := newWorld(t)
	first := w.consumer("")
	first.join()
	for range maxGather / (gatherDelay / 2) {
		w.consumer("").join()
		w.pass(gatherDelay / 2)
	}
	first.joined(nil)
}

func TestRefusedJoins(t *testing.T) {
	type request = kmsg.JoinGroupRequest
	for name, tc := range map[string]struct {
		change func(*request)
		want   *kerr.Error
	}{
		"no group":          {func(r *request) { r.Group = "" }, kerr.InvalidGroupID},
		"long group":        {func(r *request) { r.Group = strings.Repeat("g", maxNameBytes+1) }, kerr.InvalidGroupID},
		"short session":     {func(r *request) { r.SessionTimeoutMillis = 5999 }, kerr.InvalidSessionTimeout},
		"long session":      {func(r *request) { r.SessionTimeoutMillis = 1800001 }, kerr.InvalidSessionTimeout},
		"invented id":       {func(r *request) { r.MemberID = "x" }, kerr.UnknownMemberID},
		"id without group":  {func(r *request) { r.MemberID, r.Group = "x", "other" }, kerr.UnknownMemberID},
		"other type":        {func(r *request) { r.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"other assignor":    {func(r *request) { r.Protocols = offer("a", "sticky") }, kerr.InconsistentGroupProtocol},
		"no protocols":      {func(r *request) { r.Protocols, r.Group = nil, "other" }, kerr.InconsistentGroupProtocol},
		"endless protocols": {func(r *request) { r.Protocols = make([]protocol, maxProtocols+1) }, kerr.InvalidRequest},
		"long instance":     {func(r *request) { r.InstanceID = new(strings.Repeat("i", maxNameBytes+1)) }, kerr.InvalidRequest},
		"huge metadata":     {func(r *request) { r.Protocols[0].Metadata = make([]byte, maxMemberBytes) }, kerr.GroupMaxSizeReached},
	} {
		t.Run(name, func(t *testing.T) {
			w, leader, _ := pair(t, "", "")
			c := w.consumer("")
			tc.change(&c.req)
			c.join()
			if resp := c.joined(tc.want); resp.Generation != -1 {
				t.Errorf("generation %d in a refusal", resp.Generation)
			}
			leader.heartbeat(nil)
		})
	}
}

func TestUnusedIDsCountAgainstTheLimitAndLapse(t *testing.T) {
	w := newWorld(t)
	for range maxMembers {
		w.consumer("").send()
	}
	c := w.consumer("")
	c.send()
	c.joined(kerr.GroupMaxSizeReached)
	w.pass(session)
	w.form(c)
}

func TestUnusedIDHoldsUpARebalanceForOneSessionOnly(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	ghost := w.consumer("")
	ghost.send()
	ghost.joined(kerr.MemberIDRequired)
	leader.heartbeat(nil)
	leader.join()
	follower.join()
	w.pass(session - time.Millisecond)
	leader.stillWaits()
	w.pass(time.Millisecond)
	leader.joined(nil)
	ghost.join()
	ghost.joined(kerr.UnknownMemberID)
}

func TestGroupEmptiesThoughAnUnusedIDRemains(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	w.consumer("").send()
	leader.leave()
	follower.leave()
	w.expectState("Empty", 0)
}

func TestLeaveOfTheLastAbsenteeEndsTheWait(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	leader.join()
	leader.stillWaits()
	w.expect("leave", follower.leave(), nil)
	leader.joined(nil)
	w.expect("second leave", follower.leave(), kerr.UnknownMemberID)
}

func TestRepeatedRequestsReplaceParkedOnes(t *testing.T) {
	_, leader, follower := pair(t, "", "")
	leader.join()
	abandoned := *leader
	leader.join()
	abandoned.joined(kerr.RebalanceInProgress)
	follower.join()
	generation := follower.joined(nil).Generation

	leader.join() // its answer was lost
	resp := leader.joined(nil)
	if resp.Generation != generation || len(resp.Members) != 2 {
		t.Fatalf("the repeated join got %+v", resp)
	}
	follower.sync()
	abandoned = *follower
	follower.sync()
	abandoned.synced(kerr.RebalanceInProgress)
	leader.sync(resp.Members...)
	follower.synced(nil)
}

func TestAnswersInEachPhase(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	follower.join()
	follower.joined(nil)
	w.expectState("Stable", 2)

	follower.req.Protocols = offer("b", "range") // as after a cooperative revocation
	follower.join()
	leader.heartbeat(kerr.RebalanceInProgress)
	leader.commit("a", 1, nil)
	leader.sync()
	leader.synced(kerr.RebalanceInProgress)

	stale := *leader
	leader.join()
	leader.joined(nil)
	leader.heartbeat(nil)
	leader.commit("a", 2, kerr.RebalanceInProgress)
	stale.heartbeat(kerr.IllegalGeneration)
	stale.commit("a", 3, kerr.IllegalGeneration)
	w.outsider().commit("a", 4, kerr.UnknownMemberID)
	w.expectOffset("a", 1)

	follower.joined(nil)
	follower.sync()
	follower.stillWaits()
	w.consumer("").join()
	follower.synced(kerr.RebalanceInProgress)
}

func TestSilentMemberIsDropped(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	follower.beatFor(session - time.Second)
	w.expectState("Stable", 2)
	w.pass(time.Second)
	leader.heartbeat(kerr.UnknownMemberID)
	w.form(follower)
}

func TestMemberThatBeatsButDoesNotJoinIsDropped(t *testing.T) {
	_, leader, follower := pair(t, "", "")
	leader.join()
	follower.beatFor(rebalance - time.Second)
	leader.stillWaits() // far longer than its session
	follower.beatFor(time.Second)
	leader.joined(nil)
	follower.heartbeat(kerr.UnknownMemberID)
}

func TestLeaderThatBeatsButDoesNotAssignIsDropped(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	leader.join()
	follower.join()
	leader.joined(nil)
	follower.joined(nil)
	follower.sync()
	leader.beatFor(rebalance)
	follower.synced(kerr.RebalanceInProgress)
	w.form(follower)
}

func TestVersionZeroHasNoInvitationAndNoRebalanceTimeout(t *testing.T) {
	w := newWorld(t)
	old, other := w.consumer(""), w.consumer("")
	old.req.Version, other.req.Version = 0, 0
	w.form(old, other)
	old.send()
	other.beatFor(session)
	old.joined(nil)
}

func TestVoteFollowsAChangeOfAssignorAcrossAMove(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.consumer(""), w.consumer(""), w.consumer("")
	a.req.Protocols = offer("a", "own", "sticky", "range")
	b.req.Protocols = offer("a", "range", "sticky")
	c.req.Protocols = offer("a", "range", "sticky")
	w.form(a, b, c)
	if got := w.m.Describe("g", 5).Protocol; got != "range" {
		t.Fatalf("chose %q", got)
	}
	w.move()
	c.req.Protocols = offer("a", "sticky")
	c.join()
	a.join()
	b.join()
	if got := *c.joined(nil).Protocol; got != "sticky" {
		t.Fatalf("chose %q", got)
	}
}

func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	for _, version := range []int16{8, 9} {
		w, leader, follower := pair(t, "one", "two")
		restarted := w.consumer("one")
		restarted.req.Version = version
		restarted.join()
		resp := restarted.joined(nil)
		leads := resp.LeaderID == resp.MemberID
		if resp.MemberID == leader.req.MemberID || leads != (version == 9) || resp.SkipAssignment != leads {
			t.Fatalf("version %d: %+v", version, resp)
		}
		w.move()
		restarted.sync()
		if got := restarted.synced(nil); got != leader.req.MemberID {
			t.Fatalf("assigned %q, not what its former self had", got)
		}
		follower.heartbeat(nil)
		leader.heartbeat(kerr.FencedInstanceID)
		leader.commit("a", 1, kerr.FencedInstanceID)
		leader.join()
		leader.joined(kerr.FencedInstanceID)
	}
}

func TestStaticRestartWhileCompletingRebalances(t *testing.T) {
	w, leader, follower := pair(t, "one", "two")
	leader.join()
	follower.join()
	leader.joined(nil)
	follower.joined(nil)
	follower.sync()
	restarted := w.consumer("two")
	restarted.join()
	follower.synced(kerr.FencedInstanceID)
	leader.heartbeat(kerr.RebalanceInProgress)
}

func TestAbsentStaticMemberKeepsItsPlaceButNotTheLead(t *testing.T) {
	_, leader, follower := pair(t, "one", "two")
	follower.req.Protocols = offer("b", "range")
	follower.join()
	leader.beatFor(rebalance)
	if resp := follower.joined(nil); resp.LeaderID != resp.MemberID || len(resp.Members) != 2 {
		t.Fatalf("%+v", resp)
	}
}

func TestOperatorRemovesStaticMembers(t *testing.T) {
	w, _, _ := pair(t, "one", "two")
	resp := w.m.Leave(w.now, &kmsg.LeaveGroupRequest{Version: 3, Group: "g", Members: []kmsg.LeaveGroupRequestMember{
		{InstanceID: new("one")}, {InstanceID: new("two"), MemberID: "x"}, {InstanceID: new("three")},
	}})
	for i, want := range []*kerr.Error{nil, kerr.FencedInstanceID, kerr.UnknownMemberID} {
		w.expect("leave", resp.Members[i].ErrorCode, want)
	}
	w.expectState("PreparingRebalance", 1)
}

func TestMoveCostsNoRebalanceAndRestartsSessions(t *testing.T) {
	w, leader, follower := pair(t, "", "two")
	w.pass(session - time.Second)
	w.move()
	w.pass(session - time.Second)
	leader.heartbeat(nil)
	follower.sync()
	if got := follower.synced(nil); got != follower.req.MemberID {
		t.Fatalf("assigned %q", got)
	}
	follower.beatFor(session)
	w.expectState("PreparingRebalance", 1)
}

func TestMoveInTheMiddleOfARebalance(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	follower.leave()
	unaware := w.consumer("")
	unaware.req.Version = 3
	unaware.join()
	w.move()
	leader.heartbeat(kerr.RebalanceInProgress)
	leader.join()
	members := leader.joined(nil).Members // held up by neither of the others
	w.move()
	leader.sync(members...)
	leader.synced(nil)
	w.expectState("Stable", 1)
}
