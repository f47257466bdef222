package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

// newSharedStage is a stage whose partition uses the shared store.
func newSharedStage(t *testing.T) *stage {
	s := newStage(t)
	s.id.Topic = ids.Topic{2}
	s.commit(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"remote-store": "file:///store"}}})
	s.commit(metadata.Command{CreateTopic: &metadata.CreateTopic{
		Name: "shared", ID: s.id.Topic, Assignment: []metadata.Nodes{{1, 2, 3}}, Settings: map[string]string{"remote.storage.enable": "true"},
	}})
	s.settle()
	return s
}

// listUpload has the metadata list an object that holds the offsets below next.
func (s *stage) listUpload(next ids.Offset) {
	object := metadata.Object{Extent: metadata.Extent{Next: next}}
	s.commit(metadata.Command{Archive: &metadata.Archive{Partition: s.id, Epoch: s.partition().Epoch, Add: &object}})
}

// loseAllButAStaleCopy has node 2 upload a log of which node 1 has only the
// first two records, and then some of its own. Node 1 is left to lead.
func loseAllButAStaleCopy(t *testing.T, ownRecords int) (*stage, logstate.Checkpoint) {
	s := newSharedStage(t)
	s.write(1, 2)
	s.fence(1)
	for range ownRecords {
		s.append(1, oneRecord())
	}
	s.write(2, 3)
	s.listUpload(5)
	stored := logstate.Checkpoint{Start: 5, ProducersAt: 5, Epochs: s.log(2).epochs}
	s.fence(2, 3)
	s.bringBack(1)
	for _, n := range []ids.Node{2, 3} {
		s.commit(metadata.Command{Remove: &metadata.Remove{Node: n, AcceptLoss: true}})
	}
	p := s.partition()
	s.commit(metadata.Command{Elect: []metadata.Election{{Partition: s.id, Version: p.Version, Leader: 1}}})
	s.settle()
	return s, stored
}

func TestAStaleLeaderIsHeldAgainstTheStoresEpochs(t *testing.T) {
	for _, ownRecords := range []int{0, 1, 3, 6} {
		s, stored := loseAllButAStaleCopy(t, ownRecords)
		tenure := s.tenure(1)
		_, err := tenure.Append(oneRecord(), false)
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

func TestALeaderThatForkedFromTheStoreKeepsItsRecordsUntilTheLossIsAccepted(t *testing.T) {
	s := newSharedStage(t)
	s.write(1, 2)
	s.listUpload(5)
	stored := logstate.Checkpoint{Start: 5, ProducersAt: 5, Epochs: logstate.Epochs{{Epoch: s.partition().Epoch, Start: 0}}}
	stored.Epochs = append(stored.Epochs, logstate.EpochStart{Epoch: s.partition().Epoch + 1, Start: 1})

	s.wantErr(s.tenure(1).Restore(stored), ErrForkedFromStore)
	_, err := s.tenure(1).Append(oneRecord(), false)
	s.wantErr(err, ErrHeld)
	if kept := len(s.log(1).batches); kept != 2 {
		t.Fatalf("the leader has kept %d of its 2 committed records", kept)
	}

	loss := metadata.Loss{Partition: s.id, Version: s.partition().Version, Keep: metadata.Nodes{1}}
	s.commit(metadata.Command{AcceptLoss: &metadata.AcceptLoss{Losses: []metadata.Loss{loss}}})
	s.settle()
	s.wantErr(s.tenure(1).Restore(stored), nil)
	s.tenure(1).Checked()
	if span := s.write(1, 1); span.Base != 5 {
		t.Errorf("the log goes on at %d, and the store ends at 5", span.Base)
	}
}
