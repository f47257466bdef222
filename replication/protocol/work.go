package protocol

import (
	"sync"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Link is one direction of replication between this node and another.
type Link struct {
	Peer ids.Node
	// Leading is true for the partitions that this node leads and the peer follows.
	Leading bool
}

// queue holds replicas that have something to do. Each keeps a flag while it
// is in one, so no queue outgrows the number of replicas.
type queue struct {
	replicas []*Replica
	head     int
}

// work is what the replicas want done. Its lock is taken under a replica's.
type work struct {
	mu        sync.Mutex
	outboxes  map[Link]*queue
	ticking   queue
	proposing queue
	pause     heartbeat.Pause
}

func (w *work) add(q *queue, r *Replica) {
	w.mu.Lock()
	defer w.mu.Unlock()
	q.replicas = append(q.replicas, r)
}

func (w *work) take(q *queue) []*Replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := q.replicas
	q.replicas = nil
	return taken
}

func (s *Set) send(link Link, r *Replica) {
	s.work.mu.Lock()
	q := s.work.outboxes[link]
	if q == nil {
		q = &queue{}
		s.work.outboxes[link] = q
	}
	q.replicas = append(q.replicas, r)
	s.work.mu.Unlock()
	s.cfg.OnSend(link)
}

func (w *work) pop(link Link) *Replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.outboxes[link]
	if q == nil || q.head == len(q.replicas) {
		return nil
	}
	r := q.replicas[q.head]
	if q.head++; q.head > len(q.replicas)/2 {
		kept := copy(q.replicas, q.replicas[q.head:])
		clear(q.replicas[kept:])
		q.replicas, q.head = q.replicas[:kept], 0
	}
	return r
}

// Next returns the next message for a link, taking the partitions in turn.
// Records are read into buf. One caller at a time may ask for a link.
func (s *Set) Next(link Link, buf []byte) (m Message, ok bool) {
	for !ok {
		switch r := s.work.pop(link); {
		case r == nil:
			return Message{}, false
		case link.Leading:
			m, ok = r.toFollower(link.Peer, buf)
		default:
			m, ok = r.toLeader(link.Peer)
		}
	}
	return m, true
}

// Proposals returns commands for the metadata log. Nothing need be reported
// back: what shows no effect is proposed again.
func (s *Set) Proposals() []metadata.Command {
	var alters []metadata.Alter
	damaged := &metadata.Damaged{Process: s.cfg.Process}
	for _, r := range s.work.take(&s.work.proposing) {
		r.mu.Lock()
		r.proposing, r.proposedAt = false, s.now()
		if r.mustReportDamage() {
			damaged.Copies = append(damaged.Copies, metadata.DamagedCopy{Partition: r.id, Version: r.part.Version})
		} else if r.tenure != nil && r.tenure.pending != nil {
			alters = append(alters, *r.tenure.pending)
		}
		r.mu.Unlock()
	}
	var commands []metadata.Command
	if len(damaged.Copies) > 0 {
		commands = append(commands, metadata.Command{Damaged: damaged})
	}
	if len(alters) > 0 {
		commands = append(commands, metadata.Command{Alter: alters})
	}
	return commands
}

// Pause returns the figure for the latest job that moved a leadership from here.
func (s *Set) Pause() heartbeat.Pause {
	s.work.mu.Lock()
	defer s.work.mu.Unlock()
	return s.work.pause
}

func (w *work) notePause(job metadata.JobID, pause time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pause.Job != job || pause > w.pause.Longest {
		w.pause = heartbeat.Pause{Job: job, Longest: pause}
	}
}
