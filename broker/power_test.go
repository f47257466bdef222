package broker

import (
	"bytes"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// moment is just before or just after a file system call that makes something durable, or removes it.
type moment struct {
	path string
	// snapshot is set on the metadata's log once a raft snapshot has been written to it.
	snapshot bool
}

func (m moment) in(dir string) bool { return strings.Contains(m.path, dir) }

// savesLevel reports whether the moment belongs to a change of the files that hold the directory's level.
func (m moment) savesLevel() bool {
	return m.in("/identity.json") || m.in("/FORMAT") || m.path == "/data" || m.path == "/data/records"
}

// disk is a crashable file system that tells of each moment, and can hang.
type disk struct {
	*vfs.MemFS
	watch func(moment)
	// slow holds the records' syncs before they happen. dead holds syncs
	// after they have, so that the node never learns of one that the cut missed.
	slow, dead gate
}

type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

func (g *gate) pass() {
	if opened := g.opened.Load(); opened != nil {
		<-*opened
	}
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.wrap(name)(d.MemFS.Create(name, category))
}

func (d *disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return d.wrap(name)(d.MemFS.OpenReadWrite(name, category, options...))
}

func (d *disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.wrap(name)(d.MemFS.ReuseForWrite(old, name, category))
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	return d.wrap(path.Clean(name))(d.MemFS.OpenDir(name))
}

func (d *disk) Remove(name string) error {
	defer d.watch(moment{path: name})
	return d.MemFS.Remove(name)
}

func (d *disk) wrap(name string) func(vfs.File, error) (vfs.File, error) {
	return func(f vfs.File, err error) (vfs.File, error) {
		if err != nil {
			return nil, err
		}
		return &diskFile{File: f, disk: d, at: moment{path: name}}, nil
	}
}

type diskFile struct {
	vfs.File
	disk *disk
	mu   sync.Mutex
	at   moment
}

func (f *diskFile) Write(p []byte) (int, error) {
	f.mu.Lock()
	f.at.snapshot = f.at.snapshot || f.at.in("/metadata/") && f.at.in(".log") && bytes.Contains(p, []byte(`{"forgotten":`))
	f.mu.Unlock()
	return f.File.Write(p)
}

func (f *diskFile) SyncData() error { return f.Sync() }

func (f *diskFile) Sync() error {
	f.mu.Lock()
	at := f.at
	f.at.snapshot = false
	f.mu.Unlock()
	if at.in("/records/") {
		f.disk.slow.pass()
	}
	f.disk.watch(at)
	err := f.File.Sync()
	f.disk.watch(at)
	// The quorum's loop saves the level itself, and must be able to end before the gate opens.
	if !at.savesLevel() {
		f.disk.dead.pass()
	}
	return err
}
