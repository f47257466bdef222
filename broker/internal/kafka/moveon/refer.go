package moveon

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// bounceWithin is how soon a client is back that has not read where it was sent.
	bounceWithin = time.Second
	// keepFor is how long the leader then serves it before it tries again.
	keepFor = 5 * time.Second
)

// referral is one of the times that a client was lately sent to a follower.
type referral struct {
	partition ids.Partition
	offset    ids.Offset
	at        time.Time
	// keptUntil is until when the client is sent nowhere.
	keptUntil time.Time
}

// Refers reports whether the client is sent to a follower that is fit for it. It takes the lock.
//
// One that comes straight back is kept for a while, or it would get no records: kafka-python passes over a replica
// that its metadata lacks, and does not refresh that. A follower may also have turned it away.
func (c *Client) Refers(id ids.Partition, offset ids.Offset, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := &c.referred
	switch {
	case now.Before(last.keptUntil):
		return false
	case now.Sub(last.at) > bounceWithin:
		*last = referral{partition: id, offset: offset, at: now}
	case last.partition == id && last.offset == offset:
		last.keptUntil = now.Add(keepFor)
		return false
	}
	return true
}
