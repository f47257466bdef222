package tier

import (
	"context"
	"errors"
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// ErrLastGone means that the cluster's own store no longer has the last listed object.
var ErrLastGone = errors.New("the last listed object is gone")

// OutlastsListed reports whether a leader goes on unchecked after ErrLastGone.
// The object has expired under metadata that is lost, and an older one was left
// behind. Nothing remains to hold the log against, and the log needs nothing from it.
func (l Leader) OutlastsListed() bool {
	return l.State.RecoveredSince(l.Partition, l.Epochs.Last()) && l.Bounds.End >= l.Partition.Uploaded()
}

// Vanished returns the end of the oldest listed objects that the store no longer
// has, or 0. Metadata that was recovered may list objects which have expired since.
func (s *Store) Vanished(ctx context.Context, p *metadata.Partition) (end ids.Offset, err error) {
	items, err := s.bucket.list(ctx, s.folder(p.ID))
	if err != nil {
		return 0, err
	}
	present := map[string]bool{}
	for _, item := range items {
		present[item.name] = true
	}
	found := false
	err = s.walk(ctx, p.ID, p.Objects(), func(o metadata.Object) bool {
		// An object that lists others may be missing while they are not.
		mayBeAChild := func(other item) bool {
			was, ours := parseName(other.name)
			return ours && was < o.Next
		}
		switch {
		case found || o.Next <= p.Remote.Start:
		case present[o.Name]:
			found = o.Depth == 0
			return true
		case o.Depth > 0 && slices.ContainsFunc(items, mayBeAChild):
			found = true
		default:
			end = o.Next
		}
		return false
	})
	if err != nil {
		return 0, err
	}
	// An empty mount point lists nothing, and must not pass for a store whose objects have expired.
	if err := s.Recognize(ctx); err != nil {
		return 0, err
	}
	return end, nil
}
