package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// patience is how long something that takes milliseconds may take before it is an obstacle.
const patience = 3 * time.Second

// Obstacle is why a partition that has a leader and enough current copies takes no write.
type Obstacle struct {
	Kind ObstacleKind
	// Node is the one that writes wait for.
	Node ids.Node
}

// ObstacleKind tells obstacles apart.
type ObstacleKind int

// The kinds of obstacle.
const (
	NoObstacle      ObstacleKind = iota
	HandoverHeld                 // A handover is neither committed nor refused.
	BehindStore                  // The log must first be squared with the shared store.
	DiskStalled                  // The leader's disk does not finish a write.
	FollowerAbsent               // An in-sync follower is not subscribed.
	FollowerStalled              // An in-sync follower does not confirm what it was sent.
)

// standstill says since when a leader has had the same obstacle and the same high watermark.
type standstill struct {
	Obstacle
	committed ids.Offset
	since     time.Duration
}

// Obstacle returns what has kept the partition from taking writes for some seconds,
// if this replica leads. It compares with its earlier calls, so that writes pay nothing for it. It takes the lock.
func (r *Replica) Obstacle() Obstacle {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenure
	if t == nil {
		return Obstacle{}
	}
	now, obstacle, committed := r.set.now(), t.obstacle(), r.log.Bounds().Committed
	moved := t.standstill.Obstacle != obstacle || t.standstill.committed != committed
	if moved {
		t.standstill = standstill{Obstacle: obstacle, committed: committed, since: now}
	}
	if now-t.standstill.since < patience {
		return Obstacle{}
	}
	return obstacle
}

// obstacle returns what writes are waiting for at this moment, however briefly. It needs the lock.
func (t *Tenure) obstacle() Obstacle {
	b := t.r.log.Bounds()
	waiting := b.End > b.Committed
	switch {
	case t.behindStore():
		return Obstacle{Kind: BehindStore, Node: t.r.self()}
	case waiting && b.Durable <= b.Committed:
		return Obstacle{Kind: DiskStalled, Node: t.r.self()}
	case t.holding && t.resigning():
		return Obstacle{Kind: HandoverHeld, Node: t.successor}
	}
	for _, f := range t.followers {
		switch {
		case !t.waitsFor(f):
		case !f.streaming:
			return Obstacle{Kind: FollowerAbsent, Node: f.node}
		case waiting && f.durable <= b.Committed:
			return Obstacle{Kind: FollowerStalled, Node: f.node}
		}
	}
	return Obstacle{}
}
