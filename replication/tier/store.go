package tier

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Store is one cluster's part of a shared store:
//
//	CLUSTER/TOPIC-ID/PARTITION/WAS-RANDOM
//	CLUSTER/probe/RANDOM
//	CLUSTER/mark
//	CLUSTER/catalogue/...
//
// WAS is how far the log had been uploaded before, in 20 digits.
type Store struct {
	// OnFailure, if set before the first read, hears of each that fails. Its reader may have given up by then.
	OnFailure func(error)

	bucket  bucket
	cluster string
	cache   *cache
}

// Open makes no request.
func Open(where metadata.Store, clusterID string) (*Store, error) {
	service, err := openService(where)
	if err != nil {
		return nil, err
	}
	return &Store{bucket: bucket{service, stallFor}, cluster: clusterID + "/", cache: newCache()}, nil
}

// Close ends the reads that are under way.
func (s *Store) Close() { s.cache.close() }

func (s *Store) folder(id ids.Partition) string { return s.cluster + id.String() + "/" }

func newName(was ids.Offset) string { return fmt.Sprintf("%020d-%s", was, rand.Text()[:12]) }

// parseName is false for what is not named like ours, and so is not ours.
func parseName(name string) (was ids.Offset, ours bool) {
	digits, _, _ := strings.Cut(name, "-")
	n, err := strconv.ParseInt(digits, 10, 64)
	return ids.Offset(n), err == nil && !strings.HasSuffix(name, "/")
}

const mark = "mark"

// Mark makes this the store that Recognize accepts.
func (s *Store) Mark(ctx context.Context) error {
	if s.Recognize(ctx) == nil {
		return nil
	}
	err := s.bucket.remove(ctx, s.cluster+mark) // one that was cut short
	if err == nil {
		err = s.bucket.put(ctx, s.cluster+mark, []byte(mark))
	}
	if err != nil {
		return fmt.Errorf("cannot write: %w", err)
	}
	return nil
}

// Recognize tells the cluster's store from another place of the same name, such
// as an empty mount point, to which uploads would succeed and then be lost.
func (s *Store) Recognize(ctx context.Context) error {
	if err := s.bucket.get(ctx, s.cluster+mark, 0, make([]byte, len(mark))); err != nil {
		return fmt.Errorf("cannot read the cluster's mark: %w", err)
	}
	return nil
}

// Probe writes an object, calls check with its name, and removes it again.
// What check does on other nodes with Find shows that they share the store.
func (s *Store) Probe(ctx context.Context, check func(name string) error) error {
	name := newName(ids.Offset(time.Now().Unix()))
	key := s.cluster + probes + name
	if err := s.bucket.put(ctx, key, []byte(name)); err != nil {
		return fmt.Errorf("cannot write: %w", err)
	}
	err := check(name)
	if removal := s.bucket.remove(ctx, key); err == nil && removal != nil {
		return fmt.Errorf("cannot delete: %w", removal)
	}
	return err
}

const probes = "probe/"

// Find reads the object of a Probe.
func (s *Store) Find(ctx context.Context, name string) error {
	got := make([]byte, len(name))
	if err := s.bucket.get(ctx, s.cluster+probes+name, 0, got); err != nil {
		return fmt.Errorf("cannot read: %w", err)
	}
	if !bytes.Equal(got, []byte(name)) {
		return errors.New("what is read is not what was written")
	}
	return nil
}
