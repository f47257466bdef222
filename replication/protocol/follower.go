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
	// session is zero when there is none.
	session Session
	// due means that a Follow is to be sent.
	due bool
	// accepted means that the leader has found this log to be a prefix of its own.
	accepted bool
	// acked is what was last reported to the leader.
	acked progress
	// queuedFor is the leader in whose outbox the replica is, or NoNode.
	queuedFor ids.Node
	// retryAt is when to subscribe again after a write to the log has failed, or zero.
	retryAt time.Duration
	// forked means that the log may have committed records that the leader lacks. It does not follow in this epoch.
	forked bool
	// expectedUntil is until when clients' requests are held, because the leader has said that this replica succeeds it.
	expectedUntil time.Duration
	// following is nil unless a client has been served in this session, and more may be.
	following *Following
	// readUntil is until when such a client is expected to ask again.
	readUntil time.Duration
}

// progress is what a follower reports: its synced end, its synced log start, and whether its disk is full.
type progress struct {
	durable, start ids.Offset
	full           bool
}

// dropSession sees to it that nothing said in the session counts any more. It needs the lock.
func (r *Replica) dropSession() {
	r.session = Session{}
	r.accepted = false
	r.endFollowing()
}

// resubscribe drops the session, and opens another if this replica has anyone to follow. It needs the lock.
func (r *Replica) resubscribe() {
	r.dropSession()
	r.retryAt = 0
	anotherLeads := r.part.Leader != ids.NoNode && r.part.Leader != r.self()
	fitToFollow := !r.closed && !r.filling && !r.forked && !r.damaged()
	r.due = anotherLeads && fitToFollow
	if r.due {
		r.queue()
	}
}

// resubscribeLater drops the session after a write to the log has failed. A tick opens the next one. It needs the lock.
func (r *Replica) resubscribeLater() {
	r.dropSession()
	r.retryAt = r.set.now() + retryAfter
	r.wantTick()
}

// queue puts the replica into the outbox for its leader. It needs the lock.
func (r *Replica) queue() {
	if r.queuedFor != r.part.Leader {
		r.queuedFor = r.part.Leader
		r.set.send(Link{Peer: r.part.Leader}, r)
	}
}

// toLeader returns the Follow that is due, or else an Ack if there is anything new to report. It takes the lock.
func (r *Replica) toLeader(leader ids.Node) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queuedFor == leader {
		r.queuedFor = ids.NoNode
	}
	if r.part.Leader != leader || r.closed || r.damaged() {
		return Message{}, false
	}
	b := r.log.Bounds()
	latest := progress{durable: b.Durable, start: b.StoredStart, full: r.set.full.Load()}
	m := Message{Kind: Ack, Partition: r.id, Durable: latest.durable, Start: latest.start, Full: latest.full}
	switch {
	case r.due:
		r.due = false
		r.session = Session{Epoch: r.part.Epoch, Incarnation: r.set.cfg.Process.Incarnation, Token: r.set.tokens.Add(1)}
		m.Kind = Follow
		m.Position = r.position()
		m.Index = r.set.State().Index
	case !r.accepted || latest == r.acked:
		return Message{}, false
	}
	m.Session = r.session
	m.HasReaders = r.hasReaders()
	r.acked = latest
	return m, true
}

// fromLeader takes a message of the open session. Only Data that fits the log
// keeps the session; after anything else the replica asks again. It takes the lock.
func (r *Replica) fromLeader(leader ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	inSession := r.part.Leader == leader && r.session.Token != 0 && m.Session == r.session
	if !inSession {
		return
	}
	var taken bool
	var err error
	switch m.Kind {
	case Data:
		if m.Chunk.From == r.log.Bounds().End {
			taken, err = r.extend(leader, &m)
		}
	case Diverged:
		err = r.cutBack(m.Position)
	case Restart:
		err = r.restart(leader, m.Checkpoint)
	}
	switch {
	case err != nil:
		r.resubscribeLater()
	case taken:
		r.accept(&m)
	default:
		r.resubscribe()
	}
}

// extend appends Data that begins at the end of the log, from a leader or from a source. It does not take Data that breaks
// the log's promise. It needs the lock.
func (r *Replica) extend(sender ids.Node, m *Message) (taken bool, err error) {
	kept := r.holdToPromise(sender, m.Purged)
	if !kept {
		return false, nil
	}
	if m.Chunk.Next > m.Chunk.From {
		if err := r.log.AppendCopy(m.Chunk); err != nil {
			return false, r.noteFailure(err)
		}
	}
	before, committed := r.log.Bounds(), min(m.Committed, m.Chunk.Next)
	if committed > before.Committed {
		r.log.Commit(committed)
		r.notify(Committed)
	}
	if m.Start > before.Start {
		r.log.SetStart(m.Start)
		r.notify(Trimmed)
	}
	return true, nil
}

// accept notes what Data from the leader says besides its records. That there is Data shows that the logs fit. It needs the lock.
func (r *Replica) accept(m *Message) {
	r.floor = m.Floor
	if m.Handover {
		r.expectedUntil = r.set.now() + expectFor
	}
	if !r.accepted {
		r.accepted = true
		r.set.doubts.remove(r.id)
		r.queue() // More may have been synced since the Follow.
	}
}
