package tier

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

func TestMain(m *testing.M) { tiertest.Main(m) }

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, where metadata.Store) *Store {
	s, err := Open(where, "cluster")
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func eachStore(t *testing.T, test func(*testing.T, metadata.Store)) {
	t.Parallel()
	t.Run("directory", func(t *testing.T) { test(t, metadata.Store{URL: "file://" + t.TempDir()}) })
	t.Run("s3", func(t *testing.T) { test(t, tiertest.NewS3(t).Where) })
}

func names(t *testing.T, s *Store, folder string) (all []string) {
	items, err := s.bucket.list(t.Context(), folder)
	must(t, err)
	for _, item := range items {
		all = append(all, item.name)
	}
	return all
}

func TestOnlyTheMachineRoleAsksAMetadataAddress(t *testing.T) {
	kinds := func(s metadata.Store) (all []string) {
		for _, source := range credentialSources(s) {
			all = append(all, fmt.Sprintf("%T", source))
		}
		return all
	}
	local := []string{fmt.Sprintf("%T", &credentials.EnvAWS{}), fmt.Sprintf("%T", &credentials.FileAWSCredentials{})}
	if got := kinds(metadata.Store{URL: "s3://bucket"}); !slices.Equal(got, local) {
		t.Errorf("by default the chain is %v", got)
	}
	if got := kinds(metadata.Store{MachineRole: true}); !slices.Equal(got, append(local, fmt.Sprintf("%T", &credentials.IAM{}))) {
		t.Errorf("with the machine role the chain is %v", got)
	}
}

func TestAListingGoesOnPastOnePage(t *testing.T) {
	t.Parallel()
	server := tiertest.NewS3(t)
	s := open(t, server.Where)
	var want []string
	var puts errgroup.Group
	puts.SetLimit(8)
	for i := range 1010 {
		name := fmt.Sprintf("%04d", i)
		want = append(want, name)
		puts.Go(func() error { return s.bucket.put(t.Context(), "many/"+name, []byte{1}) })
	}
	must(t, puts.Wait())
	var pages atomic.Int32
	server.Inflict(func(http.ResponseWriter, *http.Request) bool { pages.Add(1); return false })
	if got := names(t, s, "many/"); !slices.Equal(got, want) || pages.Load() < 2 {
		t.Errorf("%d names in %d pages", len(got), pages.Load())
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range s.bucket.service.list(ctx, "many/") {
		cancel()
	}
	if last == nil {
		t.Error("a listing that was cut short passes for a whole one")
	}
}

func TestSlowDownIsRetriedButNotForEver(t *testing.T) {
	t.Parallel()
	server := tiertest.NewS3(t)
	s := open(t, server.Where)
	var requests atomic.Int32
	server.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
		return requests.Add(1)%2 == 1 && tiertest.SlowDown(w, r)
	})
	must(t, s.Probe(t.Context(), func(name string) error {
		if got := names(t, s, s.cluster+probes); !slices.Equal(got, []string{name}) {
			t.Errorf("listed are %v", got)
		}
		return s.Find(t.Context(), name)
	}))
	if n, left := requests.Swap(0), server.Keys(); n != 8 || len(left) > 0 {
		t.Errorf("a put, a listing, a get and a removal took %d requests and left %v", n, left)
	}
	server.Inflict(func(w http.ResponseWriter, r *http.Request) bool { requests.Add(1); return tiertest.SlowDown(w, r) })
	if err := s.Find(t.Context(), "name"); err == nil || !strings.Contains(err.Error(), "request rate") || requests.Load() != tries {
		t.Errorf("after %d requests: %v", requests.Load(), err)
	}
}

func TestAnUploadToAnEmptyMountPointDoesNotCount(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mount")
	must(t, os.Mkdir(dir, 0o750))
	l := newLog(t, metadata.Store{URL: "file://" + dir})
	must(t, os.RemoveAll(dir))
	for _, state := range []string{"missing", "empty"} {
		if _, err := l.send(1); err == nil {
			t.Errorf("an upload counts though the directory is %s", state)
		}
		must(t, os.MkdirAll(dir, 0o750))
	}
}
