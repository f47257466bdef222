package protocol

import (
	"errors"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

// Why a copy does not go on.
var (
	ErrNoSource = errors.New("the source has no sound copy of the partition")
	ErrNotTaken = errors.New("the receiver cannot store what it was sent")
)

// Pull returns a request for the next piece of history, which leaves at least
// about leave bytes uncopied. It is false once the replica follows the leader.
//
// Pulls carry all that a source needs, so any current replica can answer any of them.
func (r *Replica) Pull(leave int64) (Message, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Message{Kind: Pull, Partition: r.id, Position: r.position(), Left: leave}, r.filling && !r.closed
}

// Serve answers a Pull with records that are committed and synced, which it reads into buf.
func (r *Replica) Serve(pull Message, buf []byte) (Message, error) {
	r.mu.Lock()
	b := r.log.Bounds()
	start, uploaded := r.logStart(b), r.part.Uploaded()
	r.mu.Unlock()
	limit := min(b.Committed, b.Durable)
	// What is not committed is the leader's to send. Counted as backlog, it would
	// hold up for ever the very copy that commits are waiting for.
	left := func(from ids.Offset) int64 { return max(r.log.BytesFrom(from)-r.log.BytesFrom(limit), 0) }
	// A new replica starts where the uploaded part ends.
	restart := func() (Message, error) {
		c := r.log.Checkpoint()
		if from := min(uploaded, c.ProducersAt); from > c.Start {
			c.Start, c.Epochs = from, r.log.Epochs().Below(from)
		}
		return Message{Kind: Restart, Partition: r.id, Checkpoint: c, Left: left(c.Start)}, nil
	}
	m := Message{Kind: Data, Partition: r.id, Start: start, Committed: limit, Chunk: logstate.Chunk{From: pull.End, Next: pull.End}}
	m.Left = left(max(pull.End, b.Start))
	var err error
	switch {
	case r.log.Damaged() || b.Durable == ids.NoOffset:
		return m, ErrNoSource
	case pull.End > limit:
		m.Committed = pull.End // the leader will judge the rest
		m.Start, m.Chunk = 0, logstate.Chunk{From: ids.NoOffset, Next: ids.NoOffset}
		return m, nil
	case pull.End < min(uploaded, limit), pull.Digest != r.log.Epochs().Digest(pull.End):
		return restart()
	case pull.End < limit && (m.Left > pull.Left || pull.Left == 0):
		m.Chunk, err = r.log.Read(buf, pull.End, limit, int(min(m.Left-pull.Left, chunkBytes)))
		m.Left = left(m.Chunk.Next)
	}
	// The log may have been compacted or reset during the read, so it must fit the copy both before and after.
	after := r.log.Bounds()
	m.Purged = after.Purged
	switch {
	case mustRestart(b, pull.End, pull.Purged), mustRestart(after, pull.End, pull.Purged):
		return restart()
	case err != nil:
		return m, errors.Join(ErrNoSource, err)
	}
	return m, nil
}

// Fill takes a source's answer to a pull, and reports whether there is more to ask
// for at once. When nothing was to be left and the source has nothing more,
// the replica turns to the leader.
func (r *Replica) Fill(source ids.Node, pull, answer Message) (more bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.filling || r.closed || r.position() != pull.Position {
		return false, nil
	}
	fits := answer.Chunk.From == pull.End
	switch {
	case answer.Kind == Restart && r.restart(source, answer.Checkpoint):
		return true, nil
	case answer.Kind != Data:
		return false, ErrNotTaken
	case fits && !r.admits(source, answer):
		return true, nil
	case fits && !r.extend(answer):
		return false, ErrNotTaken
	}
	if r.log.Bounds().End < answer.Committed {
		return answer.Left > pull.Left || pull.Left == 0, nil
	}
	if pull.Left == 0 {
		r.filling = false
		r.resubscribe()
	}
	return false, nil
}
