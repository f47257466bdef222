package tier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

// service is the little that is asked of a store. Keys are paths with slashes.
// A transfer calls moved whenever some bytes have. Each method returns when ctx ends.
type service interface {
	// put returns once the object is durable. No key is written twice.
	put(ctx context.Context, key string, data []byte, moved func()) error
	// get fills into from a position in an object. After an error it may still write there.
	get(ctx context.Context, key string, at int64, into []byte, moved func()) error
	// modified is when an object was written, by the store's clock. For a missing one the error is fs.ErrNotExist.
	modified(ctx context.Context, key string) (time.Time, error)
	// list yields what is directly in a folder, in any order.
	list(ctx context.Context, folder string) iter.Seq2[item, error]
	// remove deletes an object or an empty folder, if it is there.
	remove(ctx context.Context, key string) error
}

// item is an object, or a folder if its name ends in a slash.
type item struct {
	name string
	size int64
}

const (
	// stallFor is how long a request may move no byte.
	stallFor = 30 * time.Second
	// putStalls is how many times longer an upload may stand still. Its last bytes wait in buffers, and then for the store's disks.
	putStalls = 4
)

// ErrStalled ends a request that has stopped moving. One that is merely slow goes on.
var ErrStalled = errors.New("a request to the shared store has stopped moving")

// bucket is a service whose requests end when they stall.
type bucket struct {
	service  service
	stallFor time.Duration
}

func watch(ctx context.Context, limit time.Duration, key string, request func(ctx context.Context, moved func()) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(ErrStalled) })
	defer timer.Stop()
	err := request(ctx, func() { timer.Reset(limit) })
	if err != nil && errors.Is(context.Cause(ctx), ErrStalled) {
		return fmt.Errorf("%w: nothing of %s for %v", ErrStalled, key, limit)
	}
	return err
}

func (b bucket) put(ctx context.Context, key string, data []byte) error {
	return watch(ctx, putStalls*b.stallFor, key, func(ctx context.Context, moved func()) error {
		return b.service.put(ctx, key, data, moved)
	})
}

func (b bucket) get(ctx context.Context, key string, at int64, into []byte) error {
	return watch(ctx, b.stallFor, key, func(ctx context.Context, moved func()) error {
		return b.service.get(ctx, key, at, into, moved)
	})
}

func (b bucket) modified(ctx context.Context, key string) (at time.Time, err error) {
	err = watch(ctx, b.stallFor, key, func(ctx context.Context, _ func()) (err error) {
		at, err = b.service.modified(ctx, key)
		return err
	})
	return at, err
}

// list returns all that is directly in a folder, by name.
func (b bucket) list(ctx context.Context, folder string) (items []item, err error) {
	err = watch(ctx, b.stallFor, folder, func(ctx context.Context, moved func()) error {
		for item, err := range b.service.list(ctx, folder) {
			if err != nil {
				return err
			}
			items = append(items, item)
			moved()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.name, b.name) })
	return items, nil
}

func (b bucket) remove(ctx context.Context, key string) error {
	return watch(ctx, b.stallFor, key, func(ctx context.Context, _ func()) error { return b.service.remove(ctx, key) })
}

// movingReader calls moved after each read that brings something.
type movingReader struct {
	io.Reader
	moved func()
}

func (r movingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if n > 0 {
		r.moved()
	}
	return n, err
}

func openService(s metadata.Store) (service, error) {
	u, err := url.Parse(s.URL)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme == "file":
		return newDirectory(u.Path), nil
	case u.Scheme == "s3":
		return openS3(s, u.Host, strings.Trim(u.Path, "/"))
	}
	return nil, fmt.Errorf("%q names no shared store", s.URL)
}
