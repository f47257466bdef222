package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// prod is a question to a follower that answers with a Follow.
type prod struct {
	asked     time.Time
	partition ids.Partition
	session   Session
}

// Prod questions a follower of level 1, which has no Testify. Sent Data that does not fit its log, it subscribes again and
// so tells how far it has the metadata. The result is whether the follower has answered the prod before this one. It takes
// the lease's lock, and then the replicas'.
func (s *Set) Prod(node ids.Node) (answered bool) {
	s.lease.mu.Lock()
	_, open := s.lease.prods[node]
	s.lease.mu.Unlock()
	for _, r := range s.All() {
		prodded := r.prod(node)
		if prodded {
			return !open
		}
	}
	return false
}

// prod sends a follower Data that fits no log, and reports whether it could: that takes a stream. It takes the lock.
func (r *Replica) prod(node ids.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.tenure.follower(node)
	if f == nil || !f.streaming {
		return false
	}
	l := &r.set.lease
	l.mu.Lock()
	// An answer to an earlier prod of this session must not pass for an answer to this one.
	if l.prods[node].session != f.session {
		l.prods[node] = prod{asked: r.set.cfg.Now(), partition: r.id, session: f.session}
	}
	l.mu.Unlock()
	f.answer = &Message{Kind: Data, Chunk: logstate.Chunk{From: ids.NoOffset, Next: ids.NoOffset}}
	r.tenure.queue(f)
	return true
}

// noteFollow takes a Follow for the answer to a prod, if it is one. It takes the lease's lock.
func (s *Set) noteFollow(from ids.Node, m Message) {
	s.lease.mu.Lock()
	open, prodded := s.lease.prods[from]
	answered := prodded && open.partition == m.Partition && m.after(open.session)
	if answered {
		delete(s.lease.prods, from)
	}
	s.lease.mu.Unlock()
	if answered {
		s.Witnessed(from, open.asked, Testimony{Index: m.Index})
	}
}

// origin is a source during a time in which its Purged cannot have fallen. A fall takes a wiped or a damaged log, and so a
// new process or a new epoch.
type origin struct {
	process metadata.Process
	epoch   ids.Epoch
}

// originOf names a source as the metadata has it at this moment. It needs the lock.
func (r *Replica) originOf(source ids.Node) origin {
	o := origin{process: metadata.Process{Node: source}, epoch: r.part.Epoch}
	if n := r.set.State().Node(source); n != nil {
		o.process = n.Process()
	}
	return o
}

// promisedByLevel1 reports whether Data comes from the source that made the log's promise. A source of level 1
// says how far it has purged only in the checkpoint that makes a promise, and not in Data. It needs the lock.
func (r *Replica) promisedByLevel1(source ids.Node, purged ids.Offset) bool {
	return purged == 0 && r.promisedBy == r.originOf(source)
}
