package protocol

import (
	"sync"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/metadata"
)

// queue holds replicas that have something to do. Each keeps a flag while it
// is in one, so no queue outgrows the number of replicas.
type queue struct {
	replicas []*Replica
	// head is how many have been popped from the front.
	head int
}

// work is what the replicas want done. Every method takes the work's lock, which may be taken under a replica's.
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

func (w *work) count(q *queue) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(q.replicas)
}

func (w *work) take(q *queue) []*Replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := q.replicas
	q.replicas = nil
	return taken
}

// send puts a replica into a link's outbox. It takes the work's lock.
func (s *Set) send(link Link, r *Replica) {
	s.work.mu.Lock()
	q := s.work.outboxes[link]
	if q == nil {
		q = &queue{}
		s.work.outboxes[link] = q
	}
	q.replicas = append(q.replicas, r)
	s.work.mu.Unlock()
	s.Stir()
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
	q.head++
	// Moving the rest to the front once half is taken lets the slice be used for ever.
	if q.head > len(q.replicas)/2 {
		kept := copy(q.replicas, q.replicas[q.head:])
		clear(q.replicas[kept:])
		q.replicas = q.replicas[:kept]
		q.head = 0
	}
	return r
}

// Pause returns the longest hold of writes in the latest job that moved a leadership from here. It takes the work's lock.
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
