package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// longAgo is when a follower that has shown nothing was last caught up.
const longAgo = -24 * time.Hour

// tracked is a leader's view of one follower. The replica's lock guards it.
type tracked struct {
	node    ids.Node
	session Session
	// progress is what the follower has reported in that session. Its durable is NoOffset until it has.
	progress
	// hasReaders is from its latest report. The report that commits a record so also says who waits for it.
	hasReaders bool

	// caughtUp is the latest time at which the leader's log was no longer than the follower's is now. Lag counts from then.
	caughtUp time.Duration
	// mark is where the leader's log ended at markedAt. When the follower gets there, caughtUp moves to markedAt.
	// So a follower that keeps pace with steady writes does not lag, although it never reaches the end.
	mark     ids.Offset
	markedAt time.Duration

	// unanswered is a Follow that came while the leader was unchecked.
	unanswered *Message

	stream
}

// newTracked returns a follower of whose log nothing is known.
func newTracked(n ids.Node, caughtUp time.Duration) *tracked {
	return &tracked{node: n, progress: progress{durable: ids.NoOffset}, caughtUp: caughtUp}
}

func (f *tracked) setMark(end ids.Offset, now time.Duration) {
	f.mark = end
	f.markedAt = now
}

// follower returns the leader's view of a node. It returns nil if that is no follower, or if t is nil. It needs the lock.
func (t *Tenure) follower(n ids.Node) *tracked {
	if t == nil {
		return nil
	}
	for _, f := range t.followers {
		if f.node == n {
			return f
		}
	}
	return nil
}

func (f *tracked) process() metadata.Process {
	return metadata.Process{Node: f.node, Incarnation: f.session.Incarnation}
}

// ack takes a follower's report, unless its session is over. It takes the lock.
func (r *Replica) ack(from ids.Node, m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.tenure.follower(from)
	inSession := f != nil && f.streaming && f.session == m.Session
	if inSession {
		r.tenure.progressed(f, m)
	}
}

// progressed takes what an Ack, or a Follow that fits, says of a follower's log. It needs the lock.
func (t *Tenure) progressed(f *tracked, m Message) {
	now, end := t.r.set.now(), t.r.log.Bounds().End
	startRose := m.Start > f.start
	// Reports may come out of sequence, and count only for records that are known to be the leader's.
	f.durable = max(f.durable, min(m.Durable, f.next))
	f.start = max(f.start, m.Start)
	f.full = m.Full
	f.hasReaders = m.HasReaders
	switch {
	case f.durable >= end:
		f.caughtUp = now
	case f.mark == 0:
		f.setMark(end, now)
	case f.durable >= f.mark:
		f.caughtUp = max(f.caughtUp, f.markedAt)
		f.setMark(end, now)
	}
	t.step()
	if startRose {
		t.r.notify(Durable)
	}
}

// trackFollowers brings the list of followers in line with the partition's replicas. It needs the lock.
func (t *Tenure) trackFollowers(old *metadata.Partition, now time.Duration) {
	p := t.r.part
	var followers []*tracked
	for _, n := range p.Replicas.Without(p.Leader) {
		f := t.follower(n)
		switch {
		case f == nil:
			f = newTracked(n, longAgo)
		case p.Epoch != old.Epoch:
			// What it has reported no longer counts. It is reset in place, because a read for it may be under way.
			if f.durable == t.r.log.Bounds().End {
				f.caughtUp = now
			}
			*f = *newTracked(n, f.caughtUp)
		}
		// A follower gets the whole of replica-lag-time from when this leader begins to wait for it.
		waitedForBefore := old.Leader == p.Leader && old.ISR.Has(n)
		if p.ISR.Has(n) && !waitedForBefore {
			f.caughtUp = now
		}
		followers = append(followers, f)
	}
	t.followers = followers
}
