package clean

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/storage/internal/catalog"
)

// However often a log is compacted, a tombstone stays its time and at most a quarter more.
func TestMarksNeverHurryAndNeverStall(t *testing.T) {
	for _, retention := range []int64{0, 5, 100, 5000} {
		var c catalog.Cleaning
		for now := int64(1); now <= 20_000; now++ {
			c.Marks = Mark(c.Marks, ids.Offset(now), now, retention)
			stay := now - int64(UptoAt(c, now-retention))
			if now > retention && (stay < retention || stay > retention+retention/4) || len(c.Marks) > maxMarks || Upto(c) != ids.Offset(now) {
				t.Fatalf("at %d, with a retention of %d, tombstones stay %d: %v", now, retention, stay, c.Marks)
			}
		}
	}
}
