// Package remote keeps the history of logs in a shared store: an S3-compatible
// bucket or a directory. It writes and reads immutable objects. Which of them
// count is the metadata's to say, and when to upload is the caller's.
package remote

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"github.com/ebb/ebb/internal/cluster"
)

// bucket is the little that is asked of a store. Keys are paths with slashes.
type bucket interface {
	// put returns once the object is durable. No key is written twice.
	put(ctx context.Context, key string, data []byte) error
	// get fills into from a position in an object.
	get(ctx context.Context, key string, at int64, into []byte) error
	// list yields what is directly in a folder, in order, folders with a slash at the end.
	list(ctx context.Context, folder string) iter.Seq2[string, error]
	// remove deletes an object or an empty folder, if it is there.
	remove(ctx context.Context, key string) error
}

func openBucket(s cluster.Store) (bucket, error) {
	u, err := url.Parse(s.URL)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme == "file":
		return directory(u.Path), nil
	case u.Scheme == "s3":
		return openS3(s, u.Host, strings.Trim(u.Path, "/"))
	}
	return nil, fmt.Errorf("%q names no shared store", s.URL)
}
