package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// Store is one cluster's part of a shared store:
//
//	CLUSTER/TOPIC-ID/PARTITION/WAS-RANDOM
//	CLUSTER/probe/RANDOM
//	CLUSTER/mark
//
// WAS is how far the log had been uploaded before, in 20 digits, so that names sort by it.
type Store struct {
	bucket  bucket
	cluster string
	cache   *cache
}

// Open makes no request.
func Open(where cluster.Store, clusterID string) (*Store, error) {
	b, err := openBucket(where)
	if err != nil {
		return nil, err
	}
	return &Store{bucket: b, cluster: clusterID + "/", cache: newCache()}, nil
}

// Close ends the reads that are under way.
func (s *Store) Close() { s.cache.close() }

func (s *Store) folder(id ids.Partition) string { return s.cluster + id.String() + "/" }

func newName(was ids.Offset) string { return fmt.Sprintf("%020d-%s", was, rand.Text()[:12]) }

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

// Sweep deletes a partition's objects that began below an offset, and that r
// does not hold: those that have expired, and those whose upload came to
// nothing. The offset must not be above what r says is uploaded.
func (s *Store) Sweep(ctx context.Context, id ids.Partition, r *cluster.Remote, below ids.Offset) error {
	live := map[string]bool{}
	if err := s.walk(ctx, id, r.Objects, func(o cluster.Object) bool {
		live[o.Name] = o.Next > r.Start
		return live[o.Name] && o.From <= below
	}); err != nil {
		return err
	}
	return s.sweep(ctx, s.folder(id), below, live)
}

func (s *Store) sweep(ctx context.Context, folder string, below ids.Offset, live map[string]bool) error {
	for name, err := range s.bucket.list(ctx, folder) {
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(name, "-")
		was, err := strconv.ParseInt(digits, 10, 64)
		switch {
		case err != nil || live[name]: // what is not named like ours is not ours
		case ids.Offset(was) >= below:
			return nil
		default:
			if err := s.bucket.remove(ctx, folder+name); err != nil {
				return err
			}
		}
	}
	return nil
}

// SweepTopics deletes all that is left of deleted topics, and of probes that were cut short.
func (s *Store) SweepTopics(ctx context.Context, deleted []ids.Topic) error {
	gone := map[string]bool{}
	for _, id := range deleted {
		gone[id.String()+"/"] = true
	}
	for name, err := range s.bucket.list(ctx, s.cluster) {
		if err == nil && gone[name] {
			err = s.removeAll(ctx, s.cluster+name)
		}
		if err != nil {
			return err
		}
	}
	return s.sweep(ctx, s.cluster+probes, ids.Offset(time.Now().Add(-time.Hour).Unix()), nil)
}

func (s *Store) removeAll(ctx context.Context, key string) error {
	if strings.HasSuffix(key, "/") {
		for name, err := range s.bucket.list(ctx, key) {
			if err == nil {
				err = s.removeAll(ctx, key+name)
			}
			if err != nil {
				return err
			}
		}
	}
	return s.bucket.remove(ctx, key)
}
