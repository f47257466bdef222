package tier

import (
	"slices"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

func TestAReadListsTheAbortsOfItsOwnRecords(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	ended, unended := logstate.Abort{Producer: 1, First: 0, Marker: 1}, logstate.Abort{Producer: 2, First: 2, Marker: 9}
	g := NewSegment(0)
	for i, aborts := range [][]logstate.Abort{{ended}, {unended}, {unended}} {
		from := ids.Offset(2 * i)
		b := record.Build([]record.Record{{}, {}})
		b.Stamp(from, 0)
		g.Add(logstate.Decided{Chunk: logstate.Chunk{From: from, Next: from + 2, Batches: record.Batches(b)}, Aborts: aborts})
	}
	object, err := l.Upload(t.Context(), l.p(), g, logstate.Checkpoint{Start: 6})
	must(t, err)
	must(t, l.apply(metadata.Command{Archive: &metadata.Archive{Partition: l.p().ID, Epoch: l.p().Epoch, Add: &object}}))
	for from, want := range map[ids.Offset][]logstate.Abort{0: {ended, unended}, 2: {unended}, 4: {unended}} {
		read, err := l.Read(t.Context(), l.p(), from, 1<<20)
		if err != nil || !slices.Equal(read.Aborts, want) || read.Next != max(from+2, 4) {
			t.Errorf("from %d it reads to %d with %+v: %v", from, read.Next, read.Aborts, err)
		}
	}
}
