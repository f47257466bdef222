// Package moveon decides for how long a client's requests are forwarded after a handover, and so how
// it comes to find the new leader. It is a core. docs/clients.md has the reasons, from each client's source.
//
// Clients differ in whether a refused Produce is safe. Those that name their software, in ApiVersions 3, send
// exactly that batch again, and learn of the new leader only so. Of the others, kafkajs may drop the batch, and kafka-go
// sends it to the same node. So those are forwarded until they look again by themselves, or the node closes its port.
package moveon

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Grace is how long all is forwarded. By then every node names the new leader, and it has settled in.
	Grace = 10 * time.Second
	// BeatWithin is how soon a member's next heartbeat comes, at the clients' defaults.
	BeatWithin = 3500 * time.Millisecond
	// commitWithin is the same for its next commit. Only sarama must be told on a commit too, and it commits each second.
	commitWithin = 1200 * time.Millisecond
	// offsetsWithin is the same for a transaction's offsets. Only a refusal makes librdkafka's producer
	// forget a group's coordinator, and it waits without end for one that has left the metadata.
	offsetsWithin = 10 * time.Second
	// kafkajs may sit in a fetch for so long before it sends a heartbeat, and again before it acts on the answer.
	// It commits here meanwhile, and crashes if the node has left the metadata.
	unnamedLag = 5500 * time.Millisecond
	// staleWithin is how long a producer that was sent on is expected with another partition. franz-go takes
	// a hint for one partition and asks about no other, and would wait at this node while it starts again.
	staleWithin = 500 * time.Millisecond
	// fetchWithin is how soon a consumer that keeps up comes back for a partition.
	fetchWithin = time.Second
	// inFlightFor covers the commits that a member had sent before it heard that it is to go.
	inFlightFor = 500 * time.Millisecond

	firstWithSoftwareName = 3
)

// Client is what one connection has shown of its client. It is safe for concurrent use, and a method says if it takes the lock.
type Client struct {
	connected time.Time
	stop      *Stop

	askedVersions, named, produces, unacknowledged, unlikeKafkaJS atomic.Bool
	// forwarding counts the Produce requests whose answers are awaited from another node.
	forwarding atomic.Int64

	mu sync.Mutex
	// told is since when heartbeats have been answered with NOT_COORDINATOR, or zero.
	told time.Time
	// These say by when the next heartbeat, commit, offsets of a transaction, and batch for a partition that has moved are expected.
	beatDue, commitDue, offsetsDue, staleDue time.Time
	// fetchDue is the same for a fetch from this node as a follower.
	fetchDue time.Time
	referred referral
	// lookedUp is when kafkajs last asked for a transaction's coordinator.
	lookedUp time.Time
	// refreshedIn is the last stage of the stop in which it was made to read the metadata.
	refreshedIn stage
}

// New returns the client of a connection that begins now.
func New(now time.Time, stop *Stop) *Client {
	return &Client{connected: now, stop: stop}
}

// NoteVersions notes an ApiVersions request.
func (c *Client) NoteVersions(version int16) {
	c.askedVersions.Store(true)
	if version >= firstWithSoftwareName {
		c.named.Store(true)
	}
	if version != kafkaJSVersions {
		c.unlikeKafkaJS.Store(true)
	}
}

// Bare reports whether the client has neither asked for versions nor produced on this connection.
func (c *Client) Bare() bool { return !c.askedVersions.Load() && !c.produces.Load() }

// Produced notes a Produce request.
func (c *Client) Produced(acknowledged bool) {
	c.produces.Store(true)
	if !acknowledged {
		c.unacknowledged.Store(true)
	}
}

// Forwarding notes that batches are being forwarded, until done is called.
func (c *Client) Forwarding() (done func()) {
	c.forwarding.Add(1)
	return func() { c.forwarding.Add(-1) }
}

// Watches reports whether Answered must hear of an answer, by its API and its first error code.
func Watches(key kmsg.Key, code int16) bool {
	switch key {
	case kmsg.Produce:
		return code == kerr.NotLeaderForPartition.Code
	case kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.SyncGroup, kmsg.OffsetCommit, kmsg.TxnOffsetCommit, kmsg.LeaveGroup:
		return true
	}
	return false
}

// Answered notes the first error code of an answer that it Watches. It takes the lock.
func (c *Client) Answered(key kmsg.Key, code int16, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	beats := key == kmsg.Heartbeat || key == kmsg.ConsumerGroupHeartbeat || key == kmsg.SyncGroup
	sentAway := code == kerr.NotCoordinator.Code
	switch {
	case key == kmsg.Produce:
		c.staleDue = now.Add(staleWithin)
	case key == kmsg.TxnOffsetCommit:
		c.offsetsDue = time.Time{}
		if !sentAway && c.named.Load() {
			c.offsetsDue = now.Add(offsetsWithin)
		}
	case key == kmsg.LeaveGroup:
		c.beatDue = time.Time{}
		c.commitDue = time.Time{}
	case beats && sentAway:
		if c.told.IsZero() {
			c.told = now
			c.beatDue = now.Add(c.lag())
		}
	case beats:
		c.told = time.Time{}
		c.beatDue = now.Add(BeatWithin + c.lag())
	case sentAway:
		c.commitDue = time.Time{}
	default:
		c.commitDue = now.Add(commitWithin)
	}
}

// Followed notes an answer to a Fetch for partitions that this node follows, and whether it has served any or only sent
// the client to their leaders. kafkajs and older librdkafka stay for minutes with a follower that has gone without that.
// It takes the lock.
func (c *Client) Followed(served bool, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetchDue = now.Add(fetchWithin)
	if served {
		c.fetchDue = c.fetchDue.Add(c.lag())
	}
}

// lag is how late the client may be with a heartbeat, and with acting on its answer.
func (c *Client) lag() time.Duration {
	if c.named.Load() {
		return 0
	}
	return unnamedLag
}

// due reports whether it is time to send the client to the leader that took over at a time.
// A client that has connected since then gets its grace too.
func (c *Client) due(handedOver, now time.Time) bool {
	return c.stop.begun() || min(now.Sub(handedOver), now.Sub(c.connected)) > Grace
}

// Batch is what counts of a batch for a partition that has been handed over.
type Batch struct {
	Acknowledged, Idempotent bool
	// Drained says that a drain has taken the partition off the node, which may then be switched off at any moment.
	Drained bool
}

// ForwardsProduce reports whether a batch is forwarded. Once it says no for a handover, it does so for good,
// so that no batch overtakes one that was refused. A refusal of acks=0 would lose records.
func (c *Client) ForwardsProduce(b Batch, handedOver, now time.Time) bool {
	refusalIsSafe := b.Acknowledged && c.named.Load()
	// A producer that was at work here would write such a batch twice, if the node ended before the answer.
	atRisk := b.Drained && !b.Idempotent && c.connected.Before(handedOver)
	goes := atRisk || c.due(handedOver, now)
	return !refusalIsSafe || !goes
}

// MayHint reports whether the answer to a batch that was forwarded and written may name the leader. librdkafka, which
// names itself, goes there at once. Without sequences its next batch could overtake one that is still being forwarded.
func (c *Client) MayHint(idempotent bool) bool { return idempotent || !c.named.Load() }

// ForwardsGroup reports whether a request for a group's coordinator is forwarded. It takes the lock.
//
// The refusal goes to a heartbeat, which no client shows to its application. It waits while the cluster is not calm, since
// kafka-python fails if it asks a node that has stopped where the coordinator is. Commits are forwarded until then, and
// afterwards too for kafkajs and kafka-go, which commit once more before they go.
func (c *Client) ForwardsGroup(key kmsg.Key, calm bool, handedOver, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch key {
	case kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat:
		mayTell := calm || c.stop.begun()
		return !mayTell || !c.due(handedOver, now)
	case kmsg.TxnOffsetCommit:
		return c.ForwardsTransaction(handedOver, now)
	case kmsg.OffsetCommit:
		hasHeard := !c.told.IsZero() && now.Sub(c.told) > inFlightFor
		return !hasHeard || !c.named.Load()
	}
	return true
}

// ForwardsTransaction reports whether a request for a transaction's coordinator is forwarded. Clients that name themselves look
// again when they are refused. kafkajs would fail its commit, and looks before each request anyway.
func (c *Client) ForwardsTransaction(handedOver, now time.Time) bool {
	return !c.named.Load() || !c.due(handedOver, now)
}

// Expected reports whether the client is yet to be sent on: as a producer that still comes here, as a member of a group,
// or as a follower's reader. It takes the lock.
func (c *Client) Expected(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	comesHere := c.forwarding.Load() > 0 || now.Before(c.staleDue)
	producing := comesHere && !c.Unrefusable()
	reading := now.Before(c.fetchDue)
	return producing || reading || now.Before(c.beatDue) || now.Before(c.commitDue) || now.Before(c.offsetsDue)
}

// Unrefusable reports whether the client produces, and is never refused while it is forwarded.
func (c *Client) Unrefusable() bool {
	return c.unacknowledged.Load() || c.produces.Load() && !c.named.Load()
}

// NoticesClose reports whether the client finds out if its connection is closed. One that reads no answers may not.
func (c *Client) NoticesClose() bool { return !c.unacknowledged.Load() }
