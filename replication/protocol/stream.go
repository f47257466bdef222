package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/release"
)

// stream is what a leader has yet to send to a follower.
type stream struct {
	// streaming is true from a Follow that fits the log until its session or its connection ends.
	streaming bool
	// next is the first offset that has not been sent.
	next ids.Offset
	// purged is the follower's Purged, as of its Follow.
	purged ids.Offset
	// sent is the news that the follower was sent last.
	sent news
	// answer is sent ahead of any records. It turns a Follow down, or prods the follower.
	answer *Message
	// queued is true while the replica is in this follower's outbox.
	queued bool
}

// noNews differs from any real news, so that Data is sent even if there are no records.
func noNews() news { return news{committed: ids.NoOffset} }

// news is what Data says besides records.
type news struct {
	committed, start, floor ids.Offset
	handover                bool
}

// news returns what followers should know. It needs the lock.
func (t *Tenure) news(b logstate.Bounds) news {
	return news{committed: b.Committed, start: t.r.logStart(b), floor: t.r.floor, handover: t.resigning() && t.holding}
}

// queue puts the replica into a follower's outbox, if it may have something to send. It needs the lock.
func (t *Tenure) queue(f *tracked) {
	listening := f.streaming || f.answer != nil
	if listening && !f.queued {
		f.queued = true
		t.r.set.send(Link{Peer: f.node, Leading: true}, t.r)
	}
}

// queueAll is queue for every follower. It needs the lock.
func (t *Tenure) queueAll() {
	for _, f := range t.followers {
		t.queue(f)
	}
}

// subscribe answers a Follow. One from another epoch gets no answer: its
// sender will ask again when it has seen the same metadata. Nor does a repeat,
// unless its stream has ended meanwhile. It takes the lock.
func (r *Replica) subscribe(from ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	f := t.follower(from)
	if f == nil || m.Epoch != r.part.Epoch {
		return
	}
	overtaken := f.session.after(m.Session)
	repeated := f.streaming && f.session == m.Session
	switch {
	case overtaken, repeated:
	case t.unchecked:
		f.postpone(m)
	default:
		t.answerFollow(f, m)
	}
}

// answerFollow opens a session. It streams to a log that is a prefix of this one, and tells any other what to do. It needs the lock.
func (t *Tenure) answerFollow(f *tracked, m Message) {
	r := t.r
	b, epochs := r.log.Bounds(), r.log.Epochs()
	if f.durable == b.End {
		f.caughtUp = r.set.now()
	}
	f.session = m.Session
	f.progress = progress{durable: ids.NoOffset}
	f.stream = stream{queued: f.queued}

	epoch, end := epochs.End(m.LastEpoch, b.End)
	endsWithinThisLog := epoch == m.LastEpoch && m.End <= end
	switch {
	case m.End > 0 && !endsWithinThisLog:
		f.answer = &Message{Kind: Diverged, Position: Position{LastEpoch: epoch, End: end}}
	case m.Digest != epochs.Digest(m.End):
		// The last epochs agree and the earlier ones do not, so no part of the log can be trusted.
		f.answer = &Message{Kind: Diverged, Position: Position{LastEpoch: ids.NoEpoch}}
	case mustRestart(b, m.End, m.Purged):
		f.answer = &Message{Kind: Restart, Checkpoint: r.log.Checkpoint()}
	default:
		f.streaming = true
		f.next = m.End
		f.purged = m.Purged
		f.sent = noNews()
		t.progressed(f, m)
	}
	t.queue(f)
	r.wantTick()
}

// toFollower returns the next message for a follower. It takes the lock, and lets go of it while it reads.
func (r *Replica) toFollower(to ids.Node) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	f := t.follower(to)
	if f == nil {
		return Message{}, false
	}
	f.queued = false
	session := f.session
	chunk, err := r.readFor(f)
	// What was read holds if the session does, since a leader's log only grows.
	if r.tenure != t || f.session != session {
		return Message{}, false
	}
	b := r.log.Bounds()
	if f.streaming && mustRestart(b, f.next, f.purged) {
		f.streaming = false
		f.durable = ids.NoOffset
		f.answer = &Message{Kind: Restart, Checkpoint: r.log.Checkpoint()}
	}
	if f.answer != nil {
		m := *f.answer
		m.Partition = r.id
		m.Session = session
		f.answer = nil
		return m, true
	}
	if err != nil {
		r.readFailed(f)
		return Message{}, false
	}
	news := t.news(b)
	nothingNew := chunk.Next == chunk.From && news == f.sent
	if !f.streaming || nothingNew {
		return Message{}, false
	}
	f.next = chunk.Next
	f.sent = news
	if f.next < b.End {
		t.queue(f)
	}
	return Message{
		Kind:      Data,
		Partition: r.id,
		Session:   session,
		Position:  Position{Purged: b.Purged},
		Start:     news.start,
		Chunk:     chunk,
		Committed: news.committed,
		Floor:     news.floor,
		Handover:  news.handover && to == t.successor,
	}, true
}

// readFor reads the records that a follower is to get next, if there are any.
// It needs the lock, and lets go of it meanwhile, because the read may wait for the disk.
func (r *Replica) readFor(f *tracked) (logstate.Chunk, error) {
	from, end := f.next, r.log.Bounds().End
	if !f.streaming || from >= end {
		return logstate.Chunk{From: from, Next: from}, nil
	}
	portion := logstate.Portion{Bytes: chunkBytes}
	if r.set.State().Level.Has(release.Streams) {
		portion.Table = maxTable
	}
	r.mu.Unlock()
	defer r.mu.Lock()
	return r.log.ReadCopy(from, end, portion)
}

// readFailed has the next tick try the read again, unless the log is damaged. It needs the lock.
func (r *Replica) readFailed(f *tracked) {
	r.noticeDamage()
	f.streaming = f.streaming && !r.log.Damaged()
	f.sent = noNews()
	r.wantTick()
}
