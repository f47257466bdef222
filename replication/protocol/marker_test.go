package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

func (s *stage) appendMarker() error {
	_, err := s.tenure(1).Append(Produced{Batch: record.Marker{Producer: 7, Serial: record.Serial{Number: 1}}.Batch(0), AcksAll: true})
	return err
}

func TestAFullNodeTakesAMarker(t *testing.T) {
	s := newStage(t)
	s.nodes[1].SetFull(true)
	_, err := s.tenure(1).Append(Produced{Batch: oneRecord(), AcksAll: true})
	s.wantErr(err, ErrFull)
	s.wantErr(s.appendMarker(), nil)
}

func TestACoordinatorsPartitionTakesNoMarker(t *testing.T) {
	s := newStage(t)
	s.replica(1).internal = true
	s.wantErr(s.appendMarker(), logstate.ErrTransactionState)
}
