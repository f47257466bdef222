package quorum

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
)

func (w *world) read(at *member) RequestID {
	id := w.nextID()
	at.Read(id)
	w.collect(at)
	return id
}

func TestAStormOfReadsSharesAFewAndKeepsNoProposalOut(t *testing.T) {
	w := newWorld(t, 3)
	follower := w.at(2)
	var reads []RequestID
	for range 2 * maxProposals {
		reads = append(reads, w.read(follower))
	}
	proposal := w.propose(2, count())
	asked := 0
	for len(w.network) > 0 {
		if w.network[0].GetType() == pb.MsgReadIndex {
			asked++
		}
		w.deliver(0, false)
	}
	if asked > 2 {
		t.Errorf("the leader was asked %d times", asked)
	}
	for _, id := range append(reads, proposal) {
		if err := w.outcome(id).Err; err != nil {
			t.Fatal(err)
		}
	}
}

func TestAWaiterDoesNotJoinAReadThatBeganBeforeIt(t *testing.T) {
	w := newWorld(t, 3)
	follower := w.at(2)
	early := w.read(follower)
	for w.network[0].GetType() != pb.MsgReadIndexResp {
		w.deliver(0, false)
	}
	answer := w.network[0]
	follower.cutOff = true
	w.must(1, count())

	late := w.read(follower)
	w.observe = func(m *member, o Outcome) {
		if o.ID == late && m.State().NextProducerID != 1 {
			t.Error("the read misses what was committed before it")
		}
	}
	follower.Step(answer)
	w.collect(follower)
	if w.outcomes[early].ID != early {
		t.Error("the answer did not serve its own waiter")
	}
	follower.cutOff = false
	w.outcome(late)
}

func TestALostReadDelaysLaterOnesByATickAtMost(t *testing.T) {
	w := newWorld(t, 3)
	lost := w.read(w.at(2))
	w.deliver(0, true)
	later := w.read(w.at(2))
	if ticks := w.until("both reads", func() bool { return w.outcomes[lost].ID == lost && w.outcomes[later].ID == later }); ticks > 1 {
		t.Errorf("they took %d ticks", ticks)
	}
}
