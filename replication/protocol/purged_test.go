package protocol

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

// In this test a log has six records. The tombstone at one offset deletes the value at the other.
const deletedValue, tombstone ids.Offset = 1, 4

// releases names the sides of a copy that behave as the release before the two-way check.
type releases struct{ oldSource, oldReceiver bool }

// pullUpTo copies to node 4 until it has come to an offset.
func (s *stage) pullUpTo(end ids.Offset, source ids.Node, as releases) {
	s.t.Helper()
	for pulls := 0; s.log(4).bounds.End < end; pulls++ {
		if pulls > 20 {
			s.t.Fatalf("the copy from node %d does not advance: %+v", source, s.log(4).bounds)
		}
		pull, _ := s.replica(4).Pull(0, 0)
		asked := pull
		if as.oldSource {
			asked.Purged = min(pull.Purged, s.log(source).bounds.Purged) // It does not mind a higher one.
		}
		answer, err := s.replica(source).Serve(asked)
		s.wantErr(err, nil)
		if as.oldSource {
			answer.Purged = 0
		}
		switch {
		case !as.oldReceiver:
			_, err = s.replica(4).Fill(source, pull, answer)
		case answer.Kind == Restart:
			err = s.log(4).Reset(answer.Checkpoint)
		default:
			err = s.log(4).Append(answer.Chunk)
		}
		s.wantErr(err, nil)
	}
}

func TestACopyThatMixesSourcesBringsNoKeyBack(t *testing.T) {
	for name, as := range map[string]releases{"both new": {}, "old source": {oldSource: true}, "old receiver": {oldReceiver: true}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.write(1, 6)
			s.pass(TickEvery)
			s.compact(1, deletedValue, tombstone)
			s.move(1, 2, 4)
			s.pullUpTo(1, 1, as)
			s.pullUpTo(3, 2, as)
			s.pullUpTo(6, 1, as)
			if end := s.log(4).bounds.End; end != 6 {
				t.Fatalf("the copy has come to %d of 6", end)
			}
			if held := s.offsetsHeld(4); slices.Contains(held, deletedValue) && !slices.Contains(held, tombstone) {
				t.Fatal("the copy has the deleted value, and not its tombstone")
			}
		})
	}
}

// A marker goes only after its batch, so of two sources that have purged as far, one may have both and the other neither.
func TestACopyThatMixesSourcesLeavesNoBatchWithoutItsMarker(t *testing.T) {
	const batch, marker ids.Offset = 0, 1
	for name, purgedToo := range map[string]ids.Offset{"as far": tombstone, "less far": tombstone - 1} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			serial := record.Serial{Number: 1}
			for _, b := range []record.Batch{
				record.BuildInTransaction(record.Producer{ID: 7}, []record.Record{{Value: []byte("v")}}),
				record.Marker{Producer: 7, Commit: true, Serial: serial}.Batch(0),
			} {
				_, err := s.tenure(1).Append(Produced{Batch: b, AcksAll: false, Admitted: serial})
				s.wantErr(err, nil)
			}
			s.write(1, 4)
			s.pass(TickEvery)
			s.compact(1, tombstone)
			s.compact(2, batch, marker, purgedToo)
			s.move(1, 2, 4)
			s.pullUpTo(1, 1, releases{})
			s.pullUpTo(6, 2, releases{})
			if held := s.offsetsHeld(4); slices.Contains(held, batch) && !slices.Contains(held, marker) {
				t.Fatal("the copy has the transaction's batch, and not its marker")
			}
		})
	}
}
