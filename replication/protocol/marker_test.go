package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/record"
)

func (s *stage) appendMarker() error {
	_, err := s.tenure(1).Append(record.Marker{Producer: 7, Serial: record.Serial{Number: 1}}.Batch(0), true, record.Serial{})
	return err
}

func TestAFullNodeTakesAMarker(t *testing.T) {
	s := newStage(t)
	s.nodes[1].SetFull(true)
	_, err := s.tenure(1).Append(oneRecord(), true, record.Serial{})
	s.wantErr(err, ErrFull)
	s.wantErr(s.appendMarker(), nil)
}

func TestACoordinatorsPartitionTakesNoMarker(t *testing.T) {
	s := newStage(t)
	s.replica(1).internal = true
	s.wantErr(s.appendMarker(), logstate.ErrTransactionState)
}
