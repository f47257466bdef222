package moveon

import "time"

// A transactional producer of kafkajs must have dropped a node before that closes. It picks the leaders for a send, then
// adds the partitions to its transaction, and only then writes. If a leader has closed meanwhile, the retry can leave out
// its records, and the rest is committed. It also asks any node that it knows for its coordinator, and gives up after six dead ones.
//
// One thing makes it read the metadata without harm: to be told of a coordinator that it does not know. A node that stops does that twice.
// While it is listed, this moves the writes. Afterwards it makes kafkajs hang up, which could fail a write that was still to come here.
const (
	// kafkajs has these versions of ApiVersions, which it sends to one node only, and of FindCoordinator.
	kafkaJSVersions = 2
	kafkaJSLookup   = 2

	// lookupWithin is how soon a producer at work asks this node again. It asks one at random, several times in each transaction.
	lookupWithin = 10 * time.Second
	// refreshWithin covers the 360 ms for which kafkajs then backs off, and the rest of the send that it had begun.
	refreshWithin = time.Second
)

// LookedUp notes a FindCoordinator request for a transactional id, and reports whether
// the answer must make the client read the metadata. It takes the lock.
func (c *Client) LookedUp(version int16, now time.Time) (refresh bool) {
	if version != kafkaJSLookup || c.unlikeKafkaJS.Load() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lookedUp = now
	reached := c.stop.stage()
	if c.refreshedIn == reached {
		return false
	}
	c.refreshedIn = reached
	c.stop.refreshed.Store(&now)
	return true
}

// Stale reports whether the client is expected to ask, and is then to be made to read the metadata. It takes the lock.
func (c *Client) Stale(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refreshedIn < c.stop.stage() && now.Before(c.lookedUp.Add(lookupWithin))
}

// Refreshing reports whether a client that was made to read the metadata may still send what it had meant for this node.
func (s *Stop) Refreshing(now time.Time) bool {
	refreshed := s.refreshed.Load()
	return refreshed != nil && now.Before(refreshed.Add(refreshWithin))
}
