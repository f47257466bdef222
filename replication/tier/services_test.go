package tier

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

// Google Cloud Storage answers so.
func TestDeletingAMissingKeyMayBeAnswered404(t *testing.T) {
	server := tiertest.NewS3(t)
	s := open(t, server.Where)
	answer := func(code string) {
		server.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodDelete {
				return false
			}
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code></Error>")
			return true
		})
	}
	answer("NoSuchBucket")
	if s.Mark(t.Context()) == nil {
		t.Error("a missing bucket passes for a missing key")
	}
	answer("NoSuchKey")
	must(t, s.Mark(t.Context()))
}

// backwards lists as S3 Express may.
type backwards struct{ service }

func (b backwards) list(ctx context.Context, folder string) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		items, err := bucket{b.service, stallFor}.list(ctx, folder)
		if err != nil {
			yield(item{}, err)
		}
		for _, item := range slices.Backward(items) {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func TestAListingMayComeInAnyOrder(t *testing.T) {
	l, ctx := newLog(t, metadata.Store{URL: "file://" + t.TempDir()}), t.Context()
	l.bucket.service = backwards{l.bucket.service}
	for range 3 {
		l.upload(1)
	}
	l.trim(4)
	pending, err := l.send(1)
	must(t, err)
	must(t, l.sweep(l.p()))
	if left := names(t, l.Store, l.folder(l.p().ID)); !slices.Equal(left, []string{l.p().Objects()[0].Name, pending.Add.Name}) {
		t.Errorf("left are %v", left)
	}
	fresh := newName(ids.Offset(time.Now().Unix()))
	for _, name := range []string{newName(1), fresh} {
		must(t, l.bucket.put(ctx, l.cluster+probes+name, []byte{1}))
	}
	must(t, l.SweepTopics(ctx, nil, now))
	if left := names(t, l.Store, l.cluster+probes); !slices.Equal(left, []string{fresh}) {
		t.Errorf("the probes left are %v", left)
	}
}

// trickle moves a byte every 10 s, and then hangs if there are more than 100.
type trickle struct{ service }

func (trickle) put(ctx context.Context, _ string, data []byte, moved func()) error {
	for i := range data {
		pause := 10 * time.Second
		if i == 100 {
			pause = time.Hour
		}
		select {
		case <-time.After(pause):
			moved()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s trickle) get(ctx context.Context, key string, _ int64, into []byte, moved func()) error {
	return s.put(ctx, key, into, moved)
}

func TestATransferEndsOnlyWhenItStopsMoving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Store{bucket: bucket{trickle{}, stallFor}, cache: newCache()}
		defer s.Close()
		for size, want := range map[int]error{100: nil, 101: ErrStalled} {
			data := make([]byte, size)
			if err := s.bucket.put(t.Context(), "key", data); !errors.Is(err, want) {
				t.Errorf("a put of %d bytes: %v", size, err)
			}
			if _, err := s.load(t.Context(), ids.Partition{}, "key", rangeOf(0, data)).wait(t.Context()); !errors.Is(err, want) {
				t.Errorf("a load of %d bytes: %v", size, err)
			}
		}
	})
}

func TestEachServiceShowsItsProgress(t *testing.T) {
	eachStore(t, func(t *testing.T, where metadata.Store) {
		service, data := open(t, where).bucket.service, make([]byte, 4*pieceBytes)
		var put, got atomic.Int32
		must(t, service.put(t.Context(), "key", data, func() { put.Add(1) }))
		must(t, service.get(t.Context(), "key", 0, data, func() { got.Add(1) }))
		if put.Load() < 2 || got.Load() < 2 {
			t.Errorf("a put showed progress %d times, and a get %d times", put.Load(), got.Load())
		}
	})
}

// Opening a FIFO blocks as a dead mount does.
func TestADirectoryThatHangsDoesNotHoldUpClose(t *testing.T) {
	dir := t.TempDir()
	s := open(t, metadata.Store{URL: "file://" + dir})
	fifo := filepath.Join(dir, s.folder(ids.Partition{}), "object")
	must(t, os.MkdirAll(filepath.Dir(fifo), 0o750))
	must(t, syscall.Mkfifo(fifo, 0o600))
	load := s.load(t.Context(), ids.Partition{}, "object", metadata.Range{Size: 1})
	await.Eventually(t, "the load to begin", func() bool { return len(s.bucket.service.(directory).calls) > 0 })
	s.Close()
	if _, err := load.wait(t.Context()); !errors.Is(err, context.Canceled) {
		t.Errorf("the load ends with: %v", err)
	}
	must(t, os.WriteFile(fifo, nil, 0o600)) // This sets the call free.
}

func TestAnObjectWithoutAnArrivalIsDatedByTheStore(t *testing.T) {
	eachStore(t, func(t *testing.T, where metadata.Store) {
		l := newLog(t, where)
		l.arrival = func(ids.Offset) int64 { return 0 }
		l.upload(1)
		for later, want := range map[time.Duration]ids.Offset{0: 0, 2 * time.Hour: 2} {
			retention := Retention{Reached: time.Now().Add(later), MaxAge: time.Hour, MaxBytes: -1}
			if got, err := l.Expired(t.Context(), l.p(), retention, 0); err != nil || got != want {
				t.Errorf("%v after the upload, the start is %d: %v", later, got, err)
			}
		}
	})
}
