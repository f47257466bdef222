package moveon

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const past = Grace + time.Second

func at(d time.Duration) time.Time { return time.Unix(1e9, 0).Add(d) }

func newClient(apiVersions int16, leaving bool) *Client {
	c := New(at(0), new(Stop))
	if leaving {
		c.stop.Leave()
	}
	c.NoteVersions(apiVersions)
	return c
}

func TestOnlyAProducerThatRetriesSafelyIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		apiVersions           int16
		acknowledged, leaving bool
		handedOver, now       time.Duration
		forwarded             bool
	}{
		"within the grace":             {3, true, false, past, past + Grace, true},
		"connected since the handover": {3, true, false, -past, Grace, true},
		"after the grace":              {3, true, false, 0, past, false},
		"on a node that leaves":        {3, true, true, 0, 0, false},
		"without a name":               {2, true, true, 0, past, true},
		"without acks":                 {3, false, true, 0, past, true},
	} {
		client := newClient(c.apiVersions, c.leaving)
		client.Produced(c.acknowledged)
		if got := client.ForwardsProduce(Batch{Acknowledged: c.acknowledged}, at(c.handedOver), at(c.now)); got != c.forwarded {
			t.Errorf("%s: forwarded is %v", name, got)
		}
		if got, want := client.Unrefusable(), c.leaving && c.forwarded; got != want {
			t.Errorf("%s: unrefusable is %v", name, got)
		}
	}
}

func TestADrainedNodeForwardsNoBatchThatItsEndCouldDouble(t *testing.T) {
	for batch, want := range map[Batch]bool{
		{Acknowledged: true, Drained: true}:                   false,
		{Acknowledged: true, Drained: true, Idempotent: true}: true,
		{Drained: true}: true,
	} {
		if got := newClient(3, false).ForwardsProduce(batch, at(time.Second), at(time.Second)); got != want {
			t.Errorf("%+v: forwarded is %v", batch, got)
		}
	}
}

func TestAMemberIsSentOnAtAHeartbeatAndOnlyThenAtACommit(t *testing.T) {
	for apiVersions, commitsStay := range map[int16]bool{2: true, 3: false} {
		c := newClient(apiVersions, false)
		expect := func(key kmsg.Key, calm bool, now time.Duration, want bool) {
			t.Helper()
			if got := c.ForwardsGroup(key, calm, at(0), at(now)); got != want {
				t.Errorf("ApiVersions %d: %s forwarded is %v", apiVersions, key.Name(), got)
			}
		}
		expect(kmsg.Heartbeat, true, Grace, true)
		expect(kmsg.Heartbeat, false, past, true)
		expect(kmsg.OffsetCommit, true, past, true)
		expect(kmsg.Heartbeat, true, past, false)
		c.stop.Leave()
		expect(kmsg.Heartbeat, false, 0, false)
		c.Answered(kmsg.Heartbeat, kerr.NotCoordinator.Code, at(past))
		expect(kmsg.OffsetCommit, true, past, true)
		expect(kmsg.OffsetCommit, true, past+time.Second, commitsStay)
		expect(kmsg.JoinGroup, true, past, true)
	}
}

func TestAStopExpectsAClientUntilItHasBeenTold(t *testing.T) {
	c := newClient(3, true)
	expect := func(now time.Duration, want bool) {
		t.Helper()
		if got := c.Expected(at(now)); got != want {
			t.Errorf("expected is %v", got)
		}
	}
	expect(0, false)
	c.Answered(kmsg.Heartbeat, 0, at(0))
	expect(3*time.Second, true)
	expect(BeatWithin, false)
	c.Answered(kmsg.OffsetCommit, 0, at(0))
	c.Answered(kmsg.Heartbeat, kerr.NotCoordinator.Code, at(0))
	expect(time.Second, true)
	c.Answered(kmsg.OffsetCommit, kerr.NotCoordinator.Code, at(0))
	expect(0, false)
	done := c.Forwarding()
	expect(0, true)
	done()
	expect(0, false)
	c.Answered(kmsg.Produce, kerr.NotLeaderForPartition.Code, at(0))
	expect(staleWithin/2, true)
	expect(staleWithin, false)
}

func TestOtherAnswersDoNotHoldAStopUp(t *testing.T) {
	refused := kerr.NotLeaderForPartition.Code
	if Watches(kmsg.Fetch, 0) || Watches(kmsg.Fetch, refused) || Watches(kmsg.Produce, 0) {
		t.Error("a fetch or a write that succeeds is watched")
	}
	if !Watches(kmsg.Produce, refused) || !Watches(kmsg.Heartbeat, 0) {
		t.Error("a refused write or a heartbeat is not watched")
	}
}

func TestAMemberWithoutANameIsExpectedUntilItCanHaveActed(t *testing.T) {
	c := newClient(2, true)
	c.Answered(kmsg.Heartbeat, 0, at(0))
	if !c.Expected(at(8 * time.Second)) {
		t.Error("its heartbeat may come after a whole fetch")
	}
	c.Answered(kmsg.Heartbeat, kerr.NotCoordinator.Code, at(8*time.Second))
	c.Answered(kmsg.Heartbeat, kerr.NotCoordinator.Code, at(12*time.Second))
	if !c.Expected(at(13*time.Second)) || c.Expected(at(14*time.Second)) {
		t.Error("it is to be expected for one fetch after it was first told")
	}
}

func TestNoHintLetsABatchWithoutSequenceOvertake(t *testing.T) {
	if c := newClient(3, false); c.MayHint(false) || !c.MayHint(true) {
		t.Error("the hint must go with idempotence")
	}
}

func TestAProducerOfOffsetsIsExpectedUntilItHasBeenRefused(t *testing.T) {
	if !Watches(kmsg.TxnOffsetCommit, 0) {
		t.Fatal("a transaction's offsets are not watched")
	}
	c := newClient(3, true)
	c.Answered(kmsg.TxnOffsetCommit, 0, at(0))
	if !c.Expected(at(offsetsWithin-time.Second)) || c.Expected(at(offsetsWithin)) {
		t.Error("it is to be expected for as long as its next transaction may take to come")
	}
	c.Answered(kmsg.TxnOffsetCommit, kerr.NotCoordinator.Code, at(0))
	if c.Expected(at(0)) {
		t.Error("it is expected after its refusal")
	}
	unnamed := newClient(2, true)
	unnamed.Answered(kmsg.TxnOffsetCommit, 0, at(0))
	if unnamed.Expected(at(0)) {
		t.Error("a producer that is never refused is expected")
	}
}

func TestAStopWaitsForAFollowersReaderUntilItIsSentBack(t *testing.T) {
	now := time.Unix(1000, 0)
	kafkaJS := New(now, &Stop{})
	kafkaJS.Followed(true, now)
	if !kafkaJS.Expected(now.Add(5 * time.Second)) {
		t.Error("it is not expected after a pause of its fetchers")
	}
	kafkaJS.Followed(false, now)
	if !kafkaJS.Expected(now) || kafkaJS.Expected(now.Add(fetchWithin)) {
		t.Error("once it is sent back, it should be expected for one more fetch")
	}
}
