package tier

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// maxCalls bounds the threads that a file system which hangs can hold.
	maxCalls = 2 * maxLoads
	// pieceBytes is how much one call to the file system moves, so that a slow one shows progress.
	pieceBytes = 256 << 10
	// pageItems is how much of a listing one call brings.
	pageItems = 1000
)

// directory is a service in a shared file system. It never makes its root.
type directory struct {
	root  string
	calls chan struct{}
	// private keeps every file from all but its owner.
	private bool
}

func newDirectory(root string) directory {
	return directory{root: root, calls: make(chan struct{}, maxCalls)}
}

// modeOf lets the owner's group read records, since nodes may run as different users. A catalogue has the hashes of passwords.
func (d directory) modeOf(key string) fs.FileMode {
	if d.private || strings.Contains(key, Catalogues) {
		return 0o600
	}
	return 0o640
}

// in returns when ctx ends, even if the file system hangs. Nothing can end such a call, so do is left behind.
func (d directory) in(ctx context.Context, do func(*os.Root) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case d.calls <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-d.calls }()
		root, err := os.OpenRoot(d.root)
		if err == nil {
			err = errors.Join(do(root), root.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d directory) put(ctx context.Context, key string, data []byte, moved func()) error {
	return d.in(ctx, func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(key), 0o750); err != nil {
			return err
		}
		f, err := root.OpenFile(key, os.O_WRONLY|os.O_CREATE|os.O_EXCL, d.modeOf(key))
		if err != nil {
			return err
		}
		if err := errors.Join(writeSynced(f, data, moved), f.Close()); err != nil {
			return err
		}
		return syncParents(root, key)
	})
}

// writeSynced syncs on the way too, since one sync of a whole object would show no progress.
func writeSynced(f *os.File, data []byte, moved func()) error {
	const unsyncedBytes = 4 << 20
	for part := range slices.Chunk(data, unsyncedBytes) {
		for piece := range slices.Chunk(part, pieceBytes) {
			if _, err := f.Write(piece); err != nil {
				return err
			}
			moved()
		}
		if err := f.Sync(); err != nil {
			return err
		}
		moved()
	}
	return nil
}

func syncParents(root *os.Root, key string) error {
	for key != "." {
		key = path.Dir(key)
		f, err := root.Open(key)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (d directory) get(ctx context.Context, key string, at int64, into []byte, moved func()) error {
	return d.in(ctx, func(root *os.Root) error {
		f, err := root.Open(key)
		if err != nil {
			return err
		}
		defer f.Close()
		for piece := range slices.Chunk(into, pieceBytes) {
			if _, err := f.ReadAt(piece, at); err != nil {
				return err
			}
			at += int64(len(piece))
			moved()
		}
		return nil
	})
}

func (d directory) modified(ctx context.Context, key string) (time.Time, error) {
	var info fs.FileInfo
	if err := d.in(ctx, func(root *os.Root) (err error) {
		info, err = root.Stat(key)
		return err
	}); err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func ifThere(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d directory) list(ctx context.Context, folder string) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pages, done := make(chan []item), make(chan error, 1)
		go func() {
			done <- d.in(ctx, func(root *os.Root) error { return ifThere(readPages(ctx, root, folder, pages)) })
		}()
		for {
			select {
			case page := <-pages:
				for _, item := range page {
					if !yield(item, nil) {
						return
					}
				}
			case err := <-done:
				if err != nil {
					yield(item{}, err)
				}
				return
			}
		}
	}
}

func readPages(ctx context.Context, root *os.Root, folder string, pages chan<- []item) error {
	f, err := root.Open(path.Clean(folder))
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		infos, err := f.Readdir(pageItems) // It leaves out what is deleted meanwhile.
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		page := make([]item, len(infos))
		for i, info := range infos {
			page[i] = item{name: info.Name(), size: info.Size()}
			if info.IsDir() {
				page[i] = item{name: info.Name() + "/"}
			}
		}
		select {
		case pages <- page:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d directory) remove(ctx context.Context, key string) error {
	return d.in(ctx, func(root *os.Root) error { return ifThere(root.Remove(path.Clean(key))) })
}
