package remote

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
)

// directory is a bucket in a shared file system. It never makes its root.
type directory string

func (d directory) in(do func(*os.Root) error) error {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

func (d directory) put(_ context.Context, key string, data []byte) error {
	return d.in(func(root *os.Root) error {
		if err := root.MkdirAll(path.Dir(key), 0o750); err != nil {
			return err
		}
		f, err := root.OpenFile(key, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		for err = errors.Join(err, f.Sync(), f.Close()); err == nil && key != "."; {
			key = path.Dir(key)
			if f, err = root.Open(key); err == nil {
				err = errors.Join(f.Sync(), f.Close())
			}
		}
		return err
	})
}

func (d directory) get(_ context.Context, key string, at int64, into []byte) error {
	return d.in(func(root *os.Root) error {
		f, err := root.Open(key)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = f.ReadAt(into, at)
		return err
	})
}

func ifThere(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d directory) list(_ context.Context, folder string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var entries []fs.DirEntry
		if err := d.in(func(root *os.Root) (err error) {
			entries, err = fs.ReadDir(root.FS(), path.Clean(folder))
			return ifThere(err)
		}); err != nil {
			yield("", err)
			return
		}
		for _, e := range entries {
			name := e.Name()
			if e.IsDir() {
				name += "/"
			}
			if !yield(name, nil) {
				return
			}
		}
	}
}

func (d directory) remove(_ context.Context, key string) error {
	return d.in(func(root *os.Root) error { return ifThere(root.Remove(path.Clean(key))) })
}
