package storage

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// cache decides, first in first out, which durable appends of all logs stay in memory.
// Only the committer uses it, so it has no lock.
type cache struct {
	held []cached
	cost int64
}

// cached stands for the appends of one log that one commit made durable.
type cached struct {
	log   *Log
	next  ids.Offset
	cost  int64
	since time.Time
}

func (c *cache) add(item cached) {
	c.held = append(c.held, item)
	c.cost += item.cost
}

// shrink drops what exceeds limit, and what was added before a time. It takes the locks of their logs.
func (c *cache) shrink(limit int64, before time.Time) {
	for len(c.held) > 0 {
		oldest := c.held[0]
		if c.cost <= limit && !oldest.since.Before(before) {
			return
		}
		c.held[0] = cached{}
		c.held = c.held[1:]
		c.cost -= oldest.cost
		oldest.log.mu.Lock()
		oldest.log.forget(oldest.next)
		oldest.log.mu.Unlock()
	}
	c.held = nil
}

// forget drops from memory the durable appends that end at or below offset. It needs the lock.
func (l *Log) forget(offset ids.Offset) { l.layout.forget(min(offset, l.durability.synced.end)) }
