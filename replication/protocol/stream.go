package protocol

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// stream is what a leader has yet to send to a follower.
type stream struct {
	streaming    bool
	next, purged ids.Offset
	sent         news
	// answer turns a Follow down.
	answer *Message
	queued bool
}

// news is what Data says besides records.
type news struct {
	committed, start, floor ids.Offset
	handover                bool
}

func (t *Tenure) news(b logstate.Bounds) news {
	return news{committed: b.Committed, start: t.r.logStart(b), floor: t.r.floor, handover: t.resigning() && t.holding}
}

func (t *Tenure) queue(f *tracked) {
	if !f.queued && (f.streaming || f.answer != nil) {
		f.queued = true
		t.r.set.send(Link{Peer: f.node, Leading: true}, t.r)
	}
}

// subscribe answers a Follow. One from another epoch gets no answer: its
// sender will ask again when it has seen the same metadata. Nor does a repeat,
// unless its stream has ended meanwhile.
func (r *Replica) subscribe(from ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	f := t.follower(from)
	if f == nil || m.Epoch != r.part.Epoch || f.session.after(m.Session) || f.streaming && f.session == m.Session {
		return
	}
	if t.unchecked {
		f.postpone(m)
	} else {
		t.answerFollow(f, m)
	}
}

func (t *Tenure) answerFollow(f *tracked, m Message) {
	r := t.r
	b, epochs := r.log.Bounds(), r.log.Epochs()
	if f.durable == b.End {
		f.caughtUp = r.set.now()
	}
	f.session, f.progress, f.stream = m.Session, progress{durable: ids.NoOffset}, stream{queued: f.queued}
	epoch, end := epochs.End(m.LastEpoch, b.End)
	switch {
	case m.End > 0 && (epoch != m.LastEpoch || m.End > end):
		f.answer = &Message{Kind: Diverged, Position: Position{LastEpoch: epoch, End: end}}
	case m.Digest != epochs.Digest(m.End):
		f.answer = &Message{Kind: Diverged, Position: Position{LastEpoch: ids.NoEpoch}}
	case mustRestart(b, m.End, m.Purged):
		f.answer = &Message{Kind: Restart, Checkpoint: r.log.Checkpoint()}
	default:
		f.streaming, f.next, f.purged, f.sent = true, m.End, m.Purged, news{committed: ids.NoOffset}
		t.progressed(f, m)
	}
	t.queue(f)
	r.wantTick()
}

func (r *Replica) toFollower(to ids.Node, buf []byte) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	f := t.follower(to)
	if f == nil {
		return Message{}, false
	}
	f.queued = false
	session := f.session
	chunk := logstate.Chunk{From: f.next, Next: f.next}
	var err error
	if end := r.log.Bounds().End; f.streaming && f.next < end {
		// The read may wait for the disk. It holds if the session does, since a leader's log only grows.
		r.mu.Unlock()
		chunk, err = r.log.Read(buf, chunk.From, end, chunkBytes)
		r.mu.Lock()
		if r.tenure != t || f.session != session {
			return Message{}, false
		}
	}
	b := r.log.Bounds()
	if f.streaming && mustRestart(b, f.next, f.purged) {
		f.streaming, f.durable, f.answer = false, ids.NoOffset, &Message{Kind: Restart, Checkpoint: r.log.Checkpoint()}
	}
	if f.answer != nil {
		m := *f.answer
		m.Partition, m.Session, f.answer = r.id, session, nil
		return m, true
	}
	if err != nil {
		// Unless it is damage, the next tick tries again.
		r.noticeDamage()
		f.streaming, f.sent = f.streaming && !r.log.Damaged(), news{committed: ids.NoOffset}
		r.wantTick()
		return Message{}, false
	}
	news := t.news(b)
	if !f.streaming || chunk.Next == chunk.From && news == f.sent {
		return Message{}, false
	}
	if f.next, f.sent = chunk.Next, news; f.next < b.End {
		t.queue(f)
	}
	return Message{
		Kind: Data, Partition: r.id, Session: session, Chunk: chunk, Position: Position{Purged: b.Purged},
		Committed: news.committed, Start: news.start, Floor: news.floor, Handover: news.handover && to == t.successor,
	}, true
}
