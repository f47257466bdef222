package tier

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

func unlisted(from, next ids.Offset, epoch ids.Epoch) Unlisted {
	object := metadata.Object{Name: fmt.Sprint(from, "-", next), Extent: metadata.Extent{From: from, Next: next}}
	return Unlisted{Object: object, Was: from, Epochs: logstate.Epochs{{Epoch: epoch}}}
}

func (p Plan) summary() string {
	var parts []string
	for _, o := range p.Relist {
		parts = append(parts, "list "+o.Name)
	}
	if p.Start > 0 {
		parts = append(parts, fmt.Sprint("start ", p.Start))
	}
	for _, u := range p.Delete {
		parts = append(parts, "delete "+u.Name)
	}
	for _, u := range p.SetAside {
		parts = append(parts, "keep "+u.Name)
	}
	if p.Missing {
		parts = append(parts, "missing")
	}
	return strings.Join(parts, ", ")
}

// The metadata lists offsets 0 to 9, and the disk holds 10 to 49, all from epoch 1, unless a case changes that.
func TestAccount(t *testing.T) {
	type change func(*Leader)
	recovered := func(l *Leader) { l.State.Generation, l.Partition.Epoch = 1, 1026 }
	gap := func(l *Leader) { l.Bounds.Start = 30 }
	held := func(l *Leader) { l.Held = true }
	turnedOff := func(l *Leader) { l.Config.Remote = false }
	expired := func(l *Leader) { l.Partition.Remote = &metadata.Remote{Start: 10} }
	neverUploaded := func(l *Leader) { l.Partition.Remote = nil }
	own := func(from, next ids.Offset) Unlisted { return unlisted(from, next, 1) }
	cutShort := Unlisted{Object: metadata.Object{Name: "short"}, Unreadable: true}
	differing := own(0, 5)
	differing.Differs = true
	for _, c := range []struct {
		name    string
		changes []change
		store   []Unlisted
		want    string
	}{
		{"abandoned uploads", nil, []Unlisted{own(0, 5), own(0, 20), own(10, 20)}, "delete 0-5"},
		{"an upload that was cut short", nil, []Unlisted{cutShort}, "delete short"},
		{"the same after a recovery", []change{recovered}, []Unlisted{cutShort}, "keep short"},
		{"other histories", nil, []Unlisted{unlisted(0, 7, 2), differing, own(10, 60)}, "keep 0-7, keep 0-5, keep 10-60"},
		{"deleted before the topic uploaded", []change{gap}, nil, "start 30"},
		{"deleted after an abandoned upload", []change{gap, neverUploaded}, []Unlisted{own(0, 20)}, "start 30, keep 0-20"},
		{"missed uploads", []change{gap, recovered}, []Unlisted{own(10, 25), own(10, 20), own(20, 30)}, "list 10-20, list 20-30"},
		{"every upload missed", []change{gap, recovered, neverUploaded}, []Unlisted{own(5, 20), own(20, 30)}, "list 5-20, list 20-30, start 5"},
		{"a missed upload is gone", []change{gap, recovered}, []Unlisted{own(20, 30)}, "keep 20-30, missing"},
		{"all of them are gone", []change{gap, recovered}, nil, "missing"},
		{"and so is all before them", []change{gap, recovered, expired}, nil, "start 30"},
		{"missed while turned off", []change{gap, recovered, expired, turnedOff}, []Unlisted{own(10, 30)}, "keep 10-30, missing"},
		{"a missed upload of a fork", []change{gap, recovered}, []Unlisted{unlisted(10, 30, 2)}, "keep 10-30, missing"},
		{"the store is ahead of the disk", []change{recovered, held}, []Unlisted{own(10, 50), own(50, 70)}, "list 10-50, list 50-70"},
		{"but writes have begun", []change{recovered}, []Unlisted{own(10, 50), own(50, 70)}, "list 10-50"},
	} {
		listed := &metadata.Remote{Objects: []metadata.Object{{Extent: metadata.Extent{Next: 10}}}}
		l := Leader{
			State: &metadata.State{}, Partition: &metadata.Partition{Epoch: 1, Remote: listed}, Config: &metadata.TopicConfig{Remote: true},
			Bounds: logstate.Bounds{Start: 10, Committed: 50, End: 50}, Epochs: logstate.Epochs{{Epoch: 1}},
		}
		for _, change := range c.changes {
			change(&l)
		}
		if got := Account(l, c.store).summary(); got != c.want {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAnUnlistedObjectDescribesItself(t *testing.T) {
	eachStore(t, func(t *testing.T, where metadata.Store) {
		l := newLog(t, where)
		sent, err := l.send(300) // Its index is longer than the first look at its end.
		must(t, err)
		must(t, l.bucket.put(t.Context(), l.folder(l.p().ID)+newName(1), []byte(`a record that holds {"format":1}`)))
		found, err := l.Unlisted(t.Context(), l.p(), nil)
		must(t, err)
		if len(found) != 2 || found[0].Object != *sent.Add || found[0].Epochs.Last() != 3 || !found[1].Unreadable {
			t.Errorf("sent was %+v, and found are %+v", sent.Add, found)
		}
	})
}

// A lone node that is restored from a copy writes other records under the same epochs.
func TestAnObjectWithOtherRecordsOutlivesTheSweep(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	forgotten, err := l.send(1)
	must(t, err)
	l.stamp = func(ids.Offset) int64 { return 12345 }
	l.upload(2)
	must(t, l.sweep(l.p()))
	if !slices.Contains(names(t, l.Store, l.folder(l.p().ID)), forgotten.Add.Name) {
		t.Error("the only copy of some records was deleted")
	}
}

func TestObjectsOfAnUnknownTopicAreNamedAndKept(t *testing.T) {
	l, ctx := newLog(t, metadata.Store{URL: "file://" + t.TempDir()}), t.Context()
	l.upload(1)
	unknown := ids.Partition{Topic: ids.Topic{9}}
	must(t, l.bucket.put(ctx, l.folder(unknown)+newName(0), make([]byte, 100)))
	must(t, l.SweepTopics(ctx, l.state.Deleted, now))
	orphans, err := l.Orphans(ctx, Tended(l.state))
	if err != nil || len(orphans) != 1 || orphans[0].Bytes != 100 {
		t.Fatalf("%+v: %v", orphans, err)
	}
	must(t, l.Discard(ctx, orphans[0]))
	if left := names(t, l.Store, l.folder(unknown)); len(left) > 0 {
		t.Errorf("a discard has left %v", left)
	}
	l.verify()
}
