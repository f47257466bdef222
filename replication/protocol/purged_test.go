package protocol

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

// In these tests a log has six records. The tombstone at one offset deletes the value at the other.
const deletedValue, tombstone ids.Offset = 1, 4

// newPurgedStage has some nodes drop the value and its tombstone.
func newPurgedStage(t *testing.T, purgers ...ids.Node) *stage {
	s := newStage(t)
	s.write(1, 6)
	s.pass(TickEvery)
	for _, n := range purgers {
		l := s.log(n)
		l.batches = slices.DeleteFunc(l.batches, func(b record.Batch) bool { return b.BaseOffset() == deletedValue || b.BaseOffset() == tombstone })
		l.bounds.Purged = tombstone + 1
	}
	return s
}

func (s *stage) holds(n ids.Node, offset ids.Offset) bool {
	return slices.ContainsFunc(s.log(n).batches, func(b record.Batch) bool { return b.BaseOffset() == offset })
}

func (s *stage) wantKeyDeleted(n ids.Node) {
	s.t.Helper()
	if end := s.log(n).bounds.End; end != 6 {
		s.t.Fatalf("node %d has come to %d of 6", n, end)
	}
	if s.holds(n, deletedValue) && !s.holds(n, tombstone) {
		s.t.Fatalf("node %d has the deleted value, and not its tombstone", n)
	}
}

// release names the sides of a copy that behave as the release before the two-way check.
type release struct{ oldSource, oldReceiver bool }

// pullUpTo copies to node 4 until it has come to an offset.
func (s *stage) pullUpTo(end ids.Offset, source ids.Node, as release) {
	s.t.Helper()
	for pulls := 0; s.log(4).bounds.End < end; pulls++ {
		if pulls > 20 {
			s.t.Fatalf("the copy from node %d does not advance: %+v", source, s.log(4).bounds)
		}
		pull, _ := s.replica(4).Pull(0)
		asked := pull
		if as.oldSource {
			asked.Purged = min(pull.Purged, s.log(source).bounds.Purged) // It does not mind a higher one.
		}
		answer, err := s.replica(source).Serve(asked, nil)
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
	for name, as := range map[string]release{"both new": {}, "old source": {oldSource: true}, "old receiver": {oldReceiver: true}} {
		t.Run(name, func(t *testing.T) {
			s := newPurgedStage(t, 1)
			s.addReceiver()
			s.pullUpTo(1, 1, as)
			s.pullUpTo(3, 2, as)
			s.pullUpTo(6, 1, as)
			s.wantKeyDeleted(4)
		})
	}
}

func TestACopyKeepsItsRecordsWhenItTurnsToASourceThatHasPurgedLess(t *testing.T) {
	s := newPurgedStage(t, 1)
	s.addReceiver()
	s.pullUpTo(3, 1, release{})
	s.pullUpTo(6, 2, release{})
	if s.holds(4, deletedValue) || s.log(4).bounds.Purged != 3 {
		t.Errorf("the copy started again, or misstates what it may lack: %+v", s.log(4).bounds)
	}
}

// followUpTo lets node 3 follow until it has come to an offset, and then cuts it off.
func (s *stage) followUpTo(end ids.Offset) {
	s.t.Helper()
	s.bringBack(3)
	for s.log(3).bounds.End < end {
		if !s.round() {
			s.t.Fatalf("node 3 does not advance: %+v", s.log(3).bounds)
		}
	}
	s.nodes[3].cutOff = true
}

func (s *stage) handOver(to ids.Node) {
	p := s.partition()
	s.commit(metadata.Command{Alter: []metadata.Alter{{Partition: s.id, Version: p.Version, Successor: new(s.state.Node(to).Process())}}})
	s.settle()
}

func TestAFollowerThatChangesLeadersBringsNoKeyBack(t *testing.T) {
	s := newPurgedStage(t, 1)
	s.start(3, memoryStorage{}, 33)
	s.followUpTo(1)
	s.handOver(2)
	s.followUpTo(3)
	s.handOver(1)
	s.followUpTo(6)
	s.wantKeyDeleted(3)
}

func TestAnIncompleteCopyThatLeadsPromisesNothing(t *testing.T) {
	s := newPurgedStage(t, 1, 2)
	s.start(3, memoryStorage{}, 33)
	s.followUpTo(1)
	s.fence(1, 2)
	s.bringBack(3)
	for _, n := range []ids.Node{1, 2} {
		s.commit(metadata.Command{Remove: &metadata.Remove{Node: n, AcceptLoss: true}})
	}
	if b := s.tenure(3).Log().Bounds(); b.Purged > b.End {
		t.Errorf("tombstones that it drops from %d to %d would not raise its Purged", b.End, b.Purged)
	}
	batch := func() record.Batch {
		return record.BuildFrom(record.Producer{ID: 7}, []record.Record{{Value: []byte("v")}})
	}
	if first, again := s.append(3, batch()), s.append(3, batch()); again != first {
		t.Errorf("a batch that was sent twice is at %v and at %v", first, again)
	}
}
