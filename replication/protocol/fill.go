package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/release"
)

// These errors say why a copy does not go on.
var (
	ErrNoSource = errors.New("the source has no sound copy of the partition")
	ErrNotTaken = errors.New("the receiver cannot store what it was sent")
)

// Pull returns a request for history, which leaves at least about leave bytes uncopied. A stored
// table of up to grain bytes is not taken apart for that. It is false once the replica follows the leader.
//
// Pulls carry all that a source needs, so any current replica can answer any of them. It takes the lock.
func (r *Replica) Pull(leave, grain int64) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := Message{Kind: Pull, Partition: r.id, Position: r.position(), Left: leave}
	if r.set.State().Level.Has(release.Streams) {
		m.Grain = max(grain, 1)
	}
	return m, r.filling && !r.closed
}

// After returns the Pull that the next answer is for, given one that has More. Source and receiver both work it out, so none is sent.
func (m *Message) After(answer *Message) Message {
	next := *m
	next.Position = answer.Position
	next.Purged = m.Purged
	return next
}

// Serve answers a Pull with records that are committed and synced. The caller releases the chunk's Memory.
// It takes the lock, but does not hold it while it reads.
func (r *Replica) Serve(pull Message) (Message, error) {
	r.mu.Lock()
	b := r.log.Bounds()
	start, uploaded := r.logStart(b), r.part.Uploaded()
	r.mu.Unlock()
	limit := min(b.Committed, b.Durable)
	m := Message{
		Kind:      Data,
		Partition: r.id,
		Start:     start,
		Chunk:     logstate.Chunk{From: pull.End, Next: pull.End},
		Committed: limit,
		Left:      r.backlog(max(pull.End, b.Start), limit),
	}
	var err error
	switch {
	case r.log.Damaged() || b.Durable == ids.NoOffset:
		return m, ErrNoSource
	case pull.End > limit:
		// The receiver has more than this source can vouch for. The leader will judge the rest.
		m.Committed = pull.End
		m.Start = 0
		m.Chunk = logstate.Chunk{From: ids.NoOffset, Next: ids.NoOffset}
		return m, nil
	case pull.End < min(uploaded, limit), pull.Digest != r.log.Epochs().Digest(pull.End):
		return r.restartAnswer(uploaded, limit), nil
	case pull.End < limit && wantsMore(pull.Left, m.Left):
		m.Chunk, err = r.log.ReadCopy(pull.End, limit, pull.portion(m.Left))
		m.Left = r.backlog(m.Chunk.Next, limit)
	}
	// The log may have been compacted or reset during the read, so it must fit the copy both before and after.
	after := r.log.Bounds()
	m.Purged = after.Purged
	switch {
	case mustRestart(b, pull.End, pull.Purged), mustRestart(after, pull.End, pull.Purged):
		return r.restartAnswer(uploaded, limit), nil
	case err != nil:
		return m, errors.Join(ErrNoSource, err)
	}
	if next := m.Chunk.Next; pull.Grain > 0 && next > pull.End && next < limit && wantsMore(pull.Left, m.Left) {
		m.More = true
		m.Position = positionAt(next, r.log.Epochs(), m.Purged)
	}
	return m, nil
}

// portion is what a Pull takes next, of a source that has so many bytes left.
func (m *Message) portion(backlog int64) logstate.Portion {
	allowed := backlog - m.Left
	p := logstate.Portion{Bytes: int(min(allowed, chunkBytes))}
	switch {
	case m.Grain == 0:
	case m.Left == 0:
		p.Table = maxTable
	default:
		p.Table = int(min(max(allowed, m.Grain), maxTable))
	}
	return p
}

// wantsMore reports whether a copy that is to leave so many bytes goes on at this backlog.
func wantsMore(leave, backlog int64) bool { return backlog > leave || leave == 0 }

// backlog counts the bytes that pulls can still get. What lies above the limit is the leader's to send. Counted
// as backlog, it would hold up for ever the very copy that commits are waiting for. It needs no lock.
func (r *Replica) backlog(from, limit ids.Offset) int64 {
	return max(r.log.BytesFrom(from)-r.log.BytesFrom(limit), 0)
}

// restartAnswer has a receiver start again: where the uploaded part ends, or else at the start of the log. It needs no lock.
func (r *Replica) restartAnswer(uploaded, limit ids.Offset) Message {
	c := r.log.Checkpoint()
	from := min(uploaded, c.ProducersAt)
	if from > c.Start {
		c.Start = from
		c.Epochs = r.log.Epochs().Below(from)
	}
	return Message{Kind: Restart, Partition: r.id, Checkpoint: c, Left: r.backlog(c.Start, limit)}
}

// Fill takes a source's answer to a pull, and reports whether there is more to ask
// for at once. When nothing was to be left and the source has nothing more,
// the replica turns to the leader. It takes the lock.
func (r *Replica) Fill(source ids.Node, pull, answer Message) (more bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.filling || r.closed || r.position() != pull.Position {
		return false, nil
	}
	switch {
	case answer.Kind == Restart:
		if err := r.restart(source, answer.Checkpoint); err != nil {
			return false, ErrNotTaken
		}
		return true, nil
	case answer.Kind != Data:
		return false, ErrNotTaken
	case answer.Chunk.From == pull.End:
		taken, err := r.extend(source, &answer)
		if err != nil {
			return false, ErrNotTaken
		}
		if !taken {
			return true, nil
		}
	}
	if r.log.Bounds().End < answer.Committed {
		return wantsMore(pull.Left, answer.Left), nil
	}
	if pull.Left == 0 {
		r.filling = false
		r.resubscribe()
	}
	return false, nil
}
