package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// tracked is a leader's view of one follower.
type tracked struct {
	node    ids.Node
	session Session
	// progress holds for that session's epoch and incarnation. durable is NoOffset until it is known.
	progress

	// caughtUp is the latest time at which the leader's log was no longer than
	// the follower's is now. It moves to markedAt when durable reaches mark.
	caughtUp, markedAt time.Duration
	mark               ids.Offset

	// unanswered is a Follow that came while the leader was unchecked.
	unanswered *Message

	stream
}

func (t *Tenure) follower(n ids.Node) *tracked {
	if t != nil {
		for _, f := range t.followers {
			if f.node == n {
				return f
			}
		}
	}
	return nil
}

func (f *tracked) process() metadata.Process {
	return metadata.Process{Node: f.node, Incarnation: f.session.Incarnation}
}

func (r *Replica) ack(from ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.tenure.follower(from); f != nil && f.streaming && f.session == m.Session {
		r.tenure.progressed(f, m)
	}
}

func (t *Tenure) progressed(f *tracked, m Message) {
	now, end := t.r.set.now(), t.r.log.Bounds().End
	if m.Start > f.start {
		defer t.r.notify(Durable)
	}
	f.progress = progress{durable: max(f.durable, min(m.Durable, f.next)), start: max(f.start, m.Start), full: m.Full}
	switch {
	case f.durable >= end:
		f.caughtUp = now
	case f.mark == 0:
		f.mark, f.markedAt = end, now
	case f.durable >= f.mark:
		f.caughtUp, f.mark, f.markedAt = max(f.caughtUp, f.markedAt), end, now
	}
	t.step()
}
