package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

func TestOneNodesClockExpiresNoOffset(t *testing.T) {
	const jump = 2 * offsetRetention
	w := newWorld(t)
	c := w.consumer("")
	w.form(c)
	c.commit("a", 1, nil)
	c.leave()
	w.now, w.ahead = w.now.Add(jump), jump
	w.pass(sweepInterval)
	w.expectOffset("a", 1)

	// Nor does a clock that is behind date a commit.
	w.now, w.ahead = w.now.Add(-2*jump), -jump
	w.move()
	w.outsider().commit("b", 2, nil)
	w.now, w.ahead = w.now.Add(jump), 0
	w.pass(sweepInterval)
	w.expectOffset("b", 2)
}

func TestOffsetsOfATopicThatIsOnlyMissingAreKept(t *testing.T) {
	w := newWorld(t)
	w.outsider().commit("a", 5, nil)
	delete(w.topics, "a")
	w.expectOffset("a", -1)
	w.pass(2 * sweepInterval)
	w.topics["a"] = ids.Topic{1}
	w.move()
	w.expectOffset("a", 5)
}

func TestStoredOffsetsFollowTheLog(t *testing.T) {
	w := newWorld(t)
	expectStored := func(want int64) {
		t.Helper()
		asked := kmsg.OffsetFetchRequestGroup{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "a", Partitions: []int32{0}}}}
		if got := w.m.FetchStored(asked).Topics[0].Partitions[0].Offset; got != want {
			t.Fatalf("offset %d, want %d", got, want)
		}
	}
	w.m.Commit(w.now, w.outsider().commitRequest("a", 1))
	expectStored(-1)
	w.m.Flush()
	w.m.Commit(w.now, w.outsider().commitRequest("a", 2))
	expectStored(-1)
	w.m.Stored()
	w.m.Delete("g")
	expectStored(1)
	w.m.Flush()
	expectStored(1)
	w.m.Stored()
	expectStored(-1)
}

func TestStaticMemberThatRestartsWithAnotherTopicRebalances(t *testing.T) {
	w, _, follower := pair(t, "one", "two")
	restarted := w.consumer("one")
	restarted.req.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{"a"}, UserData: []byte("new")}).AppendTo(nil)
	restarted.join()
	follower.heartbeat(nil)

	restarted = w.consumer("one")
	restarted.req.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{"a", "b"}}).AppendTo(nil)
	restarted.join()
	follower.heartbeat(kerr.RebalanceInProgress)
	follower.join()
	if resp := restarted.joined(nil); resp.SkipAssignment || len(resp.Members) != 2 {
		t.Errorf("the leader is not asked to assign: %+v", resp)
	}
}

func TestAbsentStaticMemberCannotClaimAGenerationThatWasNotStored(t *testing.T) {
	_, leader, follower := pair(t, "one", "two")
	follower.req.Protocols = offer("b", "range")
	follower.join()
	leader.beatFor(rebalance)
	leader.generation = follower.joined(nil).Generation
	leader.heartbeat(kerr.IllegalGeneration)
}
