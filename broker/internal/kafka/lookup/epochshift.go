package lookup

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// EpochShift translates between a topic's leader epochs and those that clients see.
//
// The epochs of a topic that is created again start at 0. A running consumer ignores them, since
// they are below the one that it knows, and hangs; or it knows epoch 0, keeps its position and
// skips records. So clients see them shifted above the deleted topic's. To them its records were
// truncated away, and they go back to the start. Nothing that is stored holds a shifted epoch.
type EpochShift ids.Epoch

// ShiftOf returns a topic's shift, which is 0 for a nil topic.
func ShiftOf(t *metadata.Topic) EpochShift {
	if t == nil {
		return 0
	}
	return EpochShift(t.Heritage.EpochShift)
}

// Shown is an epoch as clients see it.
func (s EpochShift) Shown(epoch ids.Epoch) int32 {
	if epoch < 0 {
		return int32(ids.NoEpoch)
	}
	return int32(epoch) + int32(s)
}

// Own is the inverse of Shown, unless the epoch is one of the deleted topic.
func (s EpochShift) Own(shown int32) (epoch ids.Epoch, former bool) {
	if shown < 0 {
		return ids.NoEpoch, false
	}
	return ids.Epoch(shown - int32(s)), shown < int32(s)
}

// ToCommitted prepares the epoch of a committed offset for storage. One of the deleted topic goes below
// NoEpoch. It then reads back as it was sent, and has the group's next consumer check the offset.
func (s EpochShift) ToCommitted(shown int32) int32 {
	if s == 0 {
		return shown
	}
	epoch, former := s.Own(shown)
	if former {
		epoch += ids.NoEpoch
	}
	return int32(epoch)
}

// FromCommitted is the inverse of ToCommitted.
func (s EpochShift) FromCommitted(committed int32) int32 {
	epoch := ids.Epoch(committed)
	if epoch < ids.NoEpoch {
		return int32(max(epoch-ids.NoEpoch+ids.Epoch(s), ids.NoEpoch))
	}
	return s.Shown(epoch)
}
