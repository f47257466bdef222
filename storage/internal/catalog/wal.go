package catalog

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/storage/internal/pages"
)

const (
	// walCategory is how Pebble names a write-ahead log to its file system.
	walCategory = "pebble-wal"
	// walAhead is how far zeros are written ahead of a WAL that grows. A sync
	// that overwrites takes half the time of one that changes the file's size.
	walAhead = 256 << 10
)

// walFS writes Pebble's write-ahead logs past the page cache, since only a
// restart reads them. To Pebble zeros are the end of a log.
type walFS struct {
	vfs.FS
	memory sync.Pool
}

func (fs *walFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(name, category)
	if err != nil || category != walCategory {
		return f, err
	}
	return fs.wrap(f, 0), nil
}

func (fs *walFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.ReuseForWrite(old, name, category)
	if err != nil || category != walCategory {
		return f, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return fs.wrap(f, info.Size()), nil
}

func (fs *walFS) wrap(f vfs.File, size int64) *walFile {
	memory, ok := fs.memory.Get().(*[]byte)
	if !ok {
		memory = new(pages.Huge())
	}
	return &walFile{File: f, fs: fs, memory: memory, out: pages.NewWriter(f, 0, *memory, true), size: size}
}

// walFile holds what is written until the next sync.
type walFile struct {
	vfs.File
	fs            *walFS
	memory        *[]byte
	out           *pages.Writer
	size, flushed int64
}

func (f *walFile) Write(p []byte) (int, error) { return f.out.Write(p) }

func (f *walFile) flush() error {
	end := f.out.End()
	if end == f.flushed {
		return nil
	}
	ahead := 0
	// Large commits would outrun the zeros, and only write their place twice.
	grows := end > f.size
	small := end-f.flushed < walAhead/4
	if grows && small {
		ahead = walAhead
	}
	size, err := f.out.Flush(ahead)
	f.size = max(f.size, size)
	f.flushed = end
	return err
}

func (f *walFile) Sync() error { return f.SyncData() }

func (f *walFile) SyncData() error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.SyncData()
}

func (f *walFile) Close() error {
	defer f.fs.memory.Put(f.memory)
	return errors.Join(f.flush(), f.File.Close())
}
