package tier

import (
	"errors"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func TestOldMetadataFindsWhichOfItsObjectsHaveExpired(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	for range fanOut + 2 {
		l.upload(1)
	}
	old := l.p()
	for _, start := range []ids.Offset{0, 4, 2 * fanOut, old.Uploaded()} {
		must(t, l.RemoveExpired(t.Context(), old.ID, l.p().Remote, start))
		l.trim(start)
		l.forget()
		if end, err := l.Vanished(t.Context(), old); err != nil || end != start {
			t.Fatalf("objects have vanished up to %d, %v; want %d", end, err, start)
		}
	}
	must(t, l.bucket.remove(t.Context(), l.cluster+mark))
	if end, err := l.Vanished(t.Context(), old); err == nil || end != 0 {
		t.Errorf("in a place that is not the cluster's store, objects have vanished up to %d, %v", end, err)
	}
}

func TestALastObjectThatIsGoneIsToldFromAStoreThatIsAway(t *testing.T) {
	l := newLog(t, metadata.Store{URL: "file://" + t.TempDir()})
	l.upload(1)
	l.upload(1)
	must(t, l.Remove(t.Context(), l.p().ID, l.p().Objects()[1].Name))
	l.forget()
	if _, err := l.Checkpoint(t.Context(), l.p()); !errors.Is(err, ErrLastGone) {
		t.Errorf("got %v", err)
	}
	must(t, l.bucket.remove(t.Context(), l.cluster+mark))
	if _, err := l.Checkpoint(t.Context(), l.p()); err == nil || errors.Is(err, ErrLastGone) {
		t.Errorf("in a place that is not the cluster's store, got %v", err)
	}
}
