package protocol

import (
	"github.com/ebb/ebb/internal/ids"
)

// Progress is how far a node has come with some of its copies. A follower cannot see that of another, so it asks.
type Progress struct {
	// Synced sums the synced ends of the logs, so that it changes while any of them is being copied.
	Synced int64 `json:"synced"`
	// Full says that the node has no room to catch up.
	Full bool `json:"full,omitempty"`
	// Forked are the copies that do not follow their leader, and so never become current.
	Forked []ids.Partition `json:"forked,omitempty"`
}

// Progress describes this node's copies of some partitions. It takes the lock of each.
func (s *Set) Progress(partitions []ids.Partition) Progress {
	progress := Progress{Full: s.full.Load()}
	for _, id := range partitions {
		r := s.Replica(id)
		if r == nil {
			continue
		}
		progress.Synced += int64(r.log.Bounds().Durable)
		if r.Status().Forked {
			progress.Forked = append(progress.Forked, id)
		}
	}
	return progress
}
