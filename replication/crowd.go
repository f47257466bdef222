package replication

import (
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
)

const (
	// crowdSize is the number of readers from which their answers would keep a producer's from the cores.
	crowdSize = 16
	// headStart is how long such readers wait after a commit. The commits that follow meanwhile share their answers.
	headStart = time.Millisecond
)

// crowd wakes the readers of partitions that have many, a moment after their producers. The zero value is ready.
// Its methods take its lock, which may be taken under a replica's.
type crowd struct {
	mu      sync.Mutex
	waiting []await.Signal
}

func (c *crowd) wakeSoon(reader await.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		time.AfterFunc(headStart, c.wake)
	}
	c.waiting = append(c.waiting, reader)
}

func (c *crowd) wake() {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = make([]await.Signal, 0, len(waiting))
	c.mu.Unlock()
	for _, reader := range waiting {
		reader.Wake()
	}
}
