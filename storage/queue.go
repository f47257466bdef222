package storage

import (
	"context"
	"sync"

	"github.com/ebb/ebb/internal/await"
)

// queue hands work to the engine's goroutines and never blocks the giver. It
// needs no limit, because a log or a file is in it at most once.
// All its methods take its lock, and take no other while they hold it.
type queue[T any] struct {
	mu    sync.Mutex
	items []T
	ready await.Signal // It is raised if there may be items.
}

func newQueue[T any]() *queue[T] { return &queue[T]{ready: await.NewSignal()} }

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
	q.ready.Wake()
}

func (q *queue[T]) pop() (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var none T
	if len(q.items) == 0 {
		return none, false
	}
	item = q.items[0]
	q.items[0] = none
	q.items = q.items[1:]
	return item, true
}

func (q *queue[T]) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items)
}

// serve works items off until ctx ends. Several goroutines may serve one queue.
func (q *queue[T]) serve(ctx context.Context, work func(T)) {
	for ctx.Err() == nil {
		item, ok := q.pop()
		if !ok {
			select {
			case <-q.ready:
			case <-ctx.Done():
			}
			continue
		}
		if q.len() > 0 {
			q.ready.Wake() // Another goroutine can take the next item meanwhile.
		}
		work(item)
	}
}

// queueSet says in which of the engine's queues a log waits.
type queueSet uint8

const (
	forCommit queueSet = 1 << iota
	forLazyCommit
	forSpill
	forSlowSpill
	forPackSpill
)

// logQueue is a queue that holds each log at most once. A log counts as queued from add until noteTaken, which
// its worker calls under the log's lock before it looks at the log. So a change that finds the log queued is not missed.
type logQueue struct {
	*queue[*Log]
	member queueSet
}

func newLogQueue(member queueSet) logQueue { return logQueue{queue: newQueue[*Log](), member: member} }

// holds reports whether a log counts as queued. It needs the log's lock.
func (q logQueue) holds(l *Log) bool { return l.queued&q.member != 0 }

// add queues a log, unless it is queued. It needs the log's lock.
func (q logQueue) add(l *Log) {
	if !q.holds(l) {
		l.queued |= q.member
		q.push(l)
	}
}

// noteTaken lets a log that was popped be queued again. It needs the log's lock.
func (q logQueue) noteTaken(l *Log) { l.queued &^= q.member }
