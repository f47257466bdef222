package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/logstate"
)

// loseAllButAStaleCopy has node 2 upload a log of which node 1 has only the
// first two records, and then some of its own. Node 1 is left to lead.
func loseAllButAStaleCopy(t *testing.T, ownRecords int) (*stage, logstate.Checkpoint) {
	s := newSharedStage(t)
	s.write(1, 2)
	s.fence(1)
	s.settle()
	for range ownRecords {
		s.append(1)
	}
	s.write(2, 3)
	s.listUpload(5)
	stored := logstate.Checkpoint{Start: 5, ProducersAt: 5, Epochs: s.log(2).epochs}
	s.fence(2, 3)
	s.settle()
	s.unfence(1)
	s.remove(2)
	s.remove(3)
	s.elect(1)
	s.settle()
	return s, stored
}

func TestAStaleLeaderIsHeldAgainstTheStoresEpochs(t *testing.T) {
	for _, ownRecords := range []int{0, 1, 3, 6} {
		s, stored := loseAllButAStaleCopy(t, ownRecords)
		tenure := s.tenure(1)
		_, err := tenure.Append(Produced{Batch: oneRecord(), AcksAll: false})
		s.wantErr(err, ErrHeld)
		if committed := s.log(1).bounds.Committed; committed > 2 {
			t.Fatalf("records that the store contradicts are committed up to %d", committed)
		}
		s.wantErr(tenure.Restore(stored), nil)
		tenure.Checked()
		if span := s.write(1, 1); span.Base != 5 || s.log(1).epochs.Digest(5) != stored.Epochs.Digest(5) {
			t.Errorf("with %d records of its own, the log goes on at %d after %v", ownRecords, span.Base, s.log(1).epochs)
		}
	}
}
