package quorum

import (
	"encoding/binary"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
)

// read is one question to the leader, "what is committed?", which any number of
// waiters share. A waiter joins only a read that has not been sent: the answer
// to an earlier one could miss a commit that came before the waiter did.
type read struct {
	// token is the id of the first waiter, so no other process can have used it.
	token   RequestID
	waiters map[RequestID]struct{}

	sentTo reign  // zero until it is sent
	sentAt uint64 // in ticks
	// index is what the waiters wait for, once the leader has confirmed it.
	index uint64
}

func (r *read) sent() bool { return r.sentTo != reign{} }

func (r *read) context() []byte { return binary.BigEndian.AppendUint64(nil, uint64(r.token)) }

// Read ends when everything that was committed before the call is applied here.
// It is never refused: however many wait, they cost the quorum the same.
func (c *Core) Read(id RequestID) {
	if len(c.reads) == 0 || c.reads[len(c.reads)-1].sent() {
		c.reads = append(c.reads, &read{token: id, waiters: map[RequestID]struct{}{}})
	}
	c.reads[len(c.reads)-1].waiters[id] = struct{}{}
}

func (c *Core) abandonRead(id RequestID) {
	c.reads = slices.DeleteFunc(c.reads, func(r *read) bool {
		delete(r.waiters, id)
		return len(r.waiters) == 0
	})
}

// pursueReads sends only the newest read, whose answer serves the older ones too.
func (c *Core) pursueReads(now reign) {
	if len(c.reads) == 0 {
		return
	}
	newest := c.reads[len(c.reads)-1]
	var due bool
	switch {
	case newest.index != 0:
	case newest.sent():
		due = newest.sentTo != now || c.now >= newest.sentAt+resendTicks
	default:
		// Waiters gather while another read is under way. That one may be lost, so they gather for a tick at most.
		sentInThisTick := func(r *read) bool { return r.index == 0 && r.sentTo == now && r.sentAt == c.now }
		due = !slices.ContainsFunc(c.reads, sentInThisTick)
	}
	if due {
		newest.sentTo = now
		newest.sentAt = c.now
		c.raft.ReadIndex(newest.context())
	}
}

// confirmRead takes an answer for its read and for those before it, whose waiters all came before it was sent.
func (c *Core) confirmRead(answer raft.ReadState) {
	answered := slices.IndexFunc(c.reads, func(r *read) bool { return slices.Equal(answer.RequestCtx, r.context()) })
	for _, r := range c.reads[:answered+1] {
		if r.index == 0 {
			r.index = answer.Index
		}
	}
}

// settleReads ends the reads whose index has been applied here.
func (c *Core) settleReads() {
	c.reads = slices.DeleteFunc(c.reads, func(r *read) bool {
		if r.index == 0 || c.machine.index < r.index {
			return false
		}
		// The waiters are sorted so that a simulation replays exactly.
		for _, id := range slices.Sorted(maps.Keys(r.waiters)) {
			c.effects.Outcomes = append(c.effects.Outcomes, Outcome{ID: id})
		}
		return true
	})
}
