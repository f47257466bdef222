package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/replication/tier"
)

// uploader is a cluster with one partition that uploads to a shared store.
type uploader struct {
	*testing.T
	place Place
	store *tier.Store
	state *metadata.State
	id    ids.Partition
}

func newUploader(t *testing.T, place Place, cluster string) *uploader {
	store, err := tier.Open(place.Store, cluster)
	check(t, err)
	t.Cleanup(store.Close)
	check(t, store.Mark(t.Context()))
	create := &metadata.CreateTopic{Name: "t", ID: ids.NewTopic(), Settings: map[string]string{remoteSetting: "true"}}
	state := applied(t, oneNode(), configure(map[string]string{storeSetting: place.URL}), metadata.Command{CreateTopic: create})
	return &uploader{T: t, place: place, store: store, state: state, id: ids.Partition{Topic: create.ID}}
}

// upload writes an object with a batch for each letter, of which a T is in a transaction. It does not list the object.
func (u *uploader) upload(from ids.Offset, letters string, epoch ids.Epoch) metadata.Object {
	chunk := logstate.Chunk{From: from, Next: from}
	for _, letter := range letters {
		records := []record.Record{{Value: []byte{byte(letter)}}}
		b := record.Build(records)
		if letter == 'T' {
			b = record.BuildInTransaction(record.Producer{ID: 1}, records)
		}
		b.Stamp(chunk.Next, epoch)
		chunk.Batches = append(chunk.Batches, b...)
		chunk.Next++
	}
	segment := tier.NewSegment(0)
	segment.Add(logstate.Decided{Chunk: chunk})
	end := logstate.Checkpoint{Start: chunk.Next, Epochs: logstate.Epochs{{Epoch: epoch}}}
	object, err := u.store.Upload(u.Context(), &metadata.Partition{ID: u.id, Remote: &metadata.Remote{Start: from}}, segment, end)
	check(u.T, err)
	return object
}

func (u *uploader) list(o metadata.Object) {
	u.state = applied(u.T, u.state, metadata.Command{Archive: &metadata.Archive{Partition: u.id, Add: &o, Was: o.From}})
}

func (u *uploader) publish(end ids.Offset) error {
	cut := Catalogue{Topics: []Topic{{ID: u.id.Topic, Name: "t", Logs: []Log{{End: end}}}}}
	c, err := Uploaded(cut, u.state)
	if err != nil {
		return err
	}
	return Publish(u.Context(), u.store, c)
}

func (u *uploader) rebuilds(start ids.Offset, letters string) {
	u.Helper()
	target, err := restore(u.T, u.place, 0)
	check(u.T, err)
	var got strings.Builder
	for _, e := range target.entries {
		got.WriteString(e.value)
	}
	if target.start != start || got.String() != letters || target.end != start+ids.Offset(len(letters)) {
		u.Errorf("got %q in [%d, %d), want %q from %d", &got, target.start, target.end, letters, start)
	}
}

func TestARebuildGoesAsFarAsTheUploadsAndNoTransactionAllows(t *testing.T) {
	t.Parallel()
	u := newUploader(t, newPlace(t), "old")
	first := u.upload(0, "aT", 0)
	u.list(first)
	if err := u.publish(3); err == nil || !strings.Contains(err.Error(), "t/0 is uploaded to offset 2 of 3") {
		t.Fatalf("a cut beyond the uploads got: %v", err)
	}
	second := u.upload(2, "Tb", 0)
	u.list(second)
	check(t, u.publish(3))
	u.rebuilds(0, "aTTb")

	u.upload(4, "XXXX", 7) // It is of a log that has diverged.
	u.upload(4, "c", 0)    // It never counted.
	u.upload(4, "cd", 0)
	u.rebuilds(0, "aTTbcd")
	u.upload(6, "eTf", 0)
	u.rebuilds(0, "aTTbcde")

	check(t, u.store.Remove(t.Context(), u.id, first.Name))
	u.rebuilds(2, "Tbcde")
}

func TestAHoleInTheStoreIsDamage(t *testing.T) {
	t.Parallel()
	u := newUploader(t, newPlace(t), "old")
	for from := range ids.Offset(3) {
		u.list(u.upload(from, "a", 0))
	}
	check(t, u.publish(3))
	_, p := u.state.Partition(u.id)
	check(t, u.store.Remove(t.Context(), u.id, p.Objects()[1].Name))
	_, err := restore(t, u.place, 0)
	wantRefusal(t, err, p.Objects()[1].Name+" is missing")
}

func TestWhatAStoreLacksFailsItsCheckAndIsNamedInARestore(t *testing.T) {
	t.Parallel()
	u := newUploader(t, newPlace(t), "old")
	first := u.upload(0, "a", 0)
	u.list(first)
	u.list(u.upload(1, "b", 0))
	keepAll := map[string]string{retentionSetting: "-1", "retention.bytes": "-1"}
	c, err := Uploaded(Catalogue{Topics: []Topic{{ID: u.id.Topic, Name: "t", Retention: keepAll, Logs: []Log{{End: 2}}}}}, u.state)
	check(t, err)
	check(t, Publish(t.Context(), u.store, c))
	lacks := func(want string) {
		t.Helper()
		_, err := Verify(t.Context(), u.place, 0, quiet)
		wantRefusal(t, err, want)
		var notes []string
		_, err = Restore(t.Context(), u.place, &fakeTarget{}, RestoreOptions{Note: func(note string) { notes = append(notes, note) }})
		if err != nil || !strings.Contains(strings.Join(notes, "\n"), want) {
			t.Errorf("the restore says %q, and ends with %v", notes, err)
		}
	}
	u.upload(4, "e", 0)
	lacks("t/0 lacks the objects for offsets 2 to 3")
	check(t, u.store.Remove(t.Context(), u.id, first.Name))
	lacks("t/0 lacks the objects for offsets 0 to 0")
}

func TestAStoreKeepsAFewPrivateCataloguesForEachCluster(t *testing.T) {
	t.Parallel()
	place := newPlace(t)
	old, rebuilt := newUploader(t, place, "old"), newUploader(t, place, "new")
	for range 5 {
		check(t, errors.Join(old.publish(0), rebuilt.publish(0)))
	}
	_, err := List(t.Context(), place)
	wantRefusal(t, err, "several clusters, in new/ and old/")
	store, err := place.openSource(t.Context(), "new")
	check(t, err)
	defer store.Close()
	kept, err := slots(t.Context(), store)
	check(t, err)
	if !slices.EqualFunc(kept, []int{5, 4, 3}, func(s slot, number int) bool { return s.number == number }) {
		t.Errorf("the store has %v", kept)
	}
	info, err := os.Stat(filepath.Join(place.directory, "old", catalogueKey(5)))
	check(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("a catalogue has the mode %v", info.Mode())
	}
}
