package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// expectFor is how long a successor holds clients' requests for a leadership
// that it was told is coming.
const expectFor = time.Second

// follower is the state of a replica that does not lead.
type follower struct {
	session Session // zero when there is none
	due     bool    // a Follow is to be sent
	// accepted means that the leader has found this log to be a prefix of its own.
	accepted  bool
	acked     progress
	queuedFor ids.Node
	retryAt   time.Duration
	forked    bool

	expectedUntil time.Duration
}

// progress is what a follower reports.
type progress struct {
	durable, start ids.Offset
	full           bool
}

// resubscribe drops the session, so that nothing said in it counts any more,
// and opens another if this replica has anyone to follow.
func (r *Replica) resubscribe() {
	r.session, r.accepted, r.retryAt = Session{}, false, 0
	leader := r.part.Leader
	r.due = leader != ids.NoNode && leader != r.self() && !r.closed && !r.filling && !r.forked && r.damagedIn == ids.NoEpoch
	if r.due {
		r.queue()
	}
}

func (r *Replica) queue() {
	if r.queuedFor != r.part.Leader {
		r.queuedFor = r.part.Leader
		r.set.send(Link{Peer: r.part.Leader}, r)
	}
}

func (r *Replica) toLeader(leader ids.Node) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queuedFor == leader {
		r.queuedFor = ids.NoNode
	}
	if r.part.Leader != leader || r.closed || r.damagedIn != ids.NoEpoch {
		return Message{}, false
	}
	b := r.log.Bounds()
	now := progress{durable: b.Durable, start: b.StoredStart, full: r.set.full.Load()}
	m := Message{Kind: Ack, Partition: r.id, Durable: now.durable, Start: now.start, Full: now.full}
	switch {
	case r.due:
		r.due = false
		r.session = Session{Epoch: r.part.Epoch, Incarnation: r.set.cfg.Process.Incarnation, Token: r.set.tokens.Add(1)}
		m.Kind, m.Position, m.Index = Follow, r.position(), r.set.State().Index
	case !r.accepted || now == r.acked:
		return Message{}, false
	}
	m.Session, r.acked = r.session, now
	return m, true
}

func (r *Replica) fromLeader(leader ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.part.Leader != leader || r.session.Token == 0 || m.Session != r.session {
		return
	}
	ok := true
	switch m.Kind {
	case Data:
		if m.Chunk.From == r.log.Bounds().End && r.admits(leader, m) {
			if ok = r.extend(m); ok {
				r.accept(m)
				return
			}
		}
	case Diverged:
		ok = r.cutBack(m)
	case Restart:
		ok = r.restart(leader, m.Checkpoint)
	}
	if ok {
		r.resubscribe()
	} else {
		r.session, r.accepted, r.retryAt = Session{}, false, r.set.now()+retryAfter
		r.wantTick()
	}
}

// extend takes Data that begins at the end of the log.
func (r *Replica) extend(m Message) bool {
	if m.Chunk.Next > m.Chunk.From && !r.succeeded(r.log.Append(m.Chunk)) {
		return false
	}
	r.log.Commit(min(m.Committed, m.Chunk.Next))
	if m.Start > r.log.Bounds().Start {
		r.log.SetStart(m.Start)
	}
	return true
}

func (r *Replica) accept(m Message) {
	r.floor = m.Floor
	if m.Handover {
		r.expectedUntil = r.set.now() + expectFor
	}
	if !r.accepted {
		r.accepted = true
		r.set.doubts.remove(r.id)
		r.queue() // more may have been synced since the Follow
	}
}
