package compaction

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// A copy learns only from a rise of Purged that its source has dropped the marker which it awaits.
func TestAMarkerGoesOnlyWithARiseOfPurged(t *testing.T) {
	const at, cleaned ids.Offset = 3, 10
	marker := record.Marker{Producer: 7, Commit: true}.Batch(0)
	marker.Stamp(at, 0)
	for before, want := range map[ids.Offset]ids.Offset{0: at + 1, 8: 9, cleaned: 0} {
		pass := NewPass(1, cleaned, cleaned, before, cleaned)
		left, err := pass.Filter(marker, Standing{})
		if stays := want == 0; err != nil || pass.Purged() != want || (left != nil) != stays {
			t.Errorf("from a Purged of %d the pass goes to %d, and not %d; it leaves %d bytes, with error %v", before, pass.Purged(), want, len(left), err)
		}
	}
}
