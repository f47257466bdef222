package dbguard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// A call that lacks a resource is tried again after firstPause, and then ever later, up to lastPause.
	firstPause, lastPause = 5 * time.Millisecond, 250 * time.Millisecond
	// backgroundPause slows Pebble's retries. It is short, because Pebble holds its lock meanwhile.
	backgroundPause = 20 * time.Millisecond
	// stillFailing is how long after its last failure a flush or compaction counts as failing.
	stillFailing = time.Second
)

// ErrStuck says that a database cannot write. It is returned wrapped, with the cause.
var ErrStuck = errors.New("the database cannot write")

func lacksSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func lacksDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func isShortage(err error) bool { return lacksSpace(err) || lacksDescriptors(err) }

// Patient is a file system for one database, on which a write that lacks space,
// inodes or descriptors does not fail. It spends the ballast, and then waits.
// Pebble would end the process if it could not make a log, and would retry a
// flush without a pause. A failed sync is never tried again.
type Patient struct {
	vfs.FS
	logger  *slog.Logger
	ballast ballast

	waiting              atomic.Int32 // So many calls wait for a resource.
	stalled              atomic.Bool  // Commits wait for a flush.
	shortage, background Trouble
}

// NewPatient returns the file system for the database in dir, which must exist.
func NewPatient(fs vfs.FS, dir string, ballastBytes int64, logger *slog.Logger) *Patient {
	p := &Patient{FS: fs, logger: logger.With("dir", dir), ballast: ballast{fs: fs, dir: dir, bytes: ballastBytes}}
	p.ballast.fill()
	return p
}

// Close stops looking after the ballast.
func (p *Patient) Close() { p.ballast.close() }

// DropBallast frees the ballast of a database that will not be opened again.
func (p *Patient) DropBallast() {
	for released := true; released; {
		released = p.ballast.release()
	}
}

// WithRoom runs a write, and spends ballast for as long as that lacks space.
func (p *Patient) WithRoom(write func() error) error {
	for {
		err := write()
		if !lacksSpace(err) {
			return err
		}
		released := p.ballast.release()
		if !released {
			return err
		}
	}
}

// Listen has Pebble report the failures of its background work.
func (p *Patient) Listen(events *pebble.EventListener) *pebble.EventListener {
	events.BackgroundError = func(err error) {
		p.background.Note(p.logger, "a database's background work fails; will try again", err)
		time.Sleep(backgroundPause)
	}
	events.WriteStallBegin = func(pebble.WriteStallBeginInfo) { p.stalled.Store(true) }
	events.WriteStallEnd = func() { p.stalled.Store(false) }
	return events
}

// Stuck returns why the database cannot write just now, or nil.
func (p *Patient) Stuck() error {
	switch {
	case p.waiting.Load() > 0:
		return p.shortage.Within(logEvery)
	case p.stalled.Load():
		return p.background.Within(stillFailing)
	}
	return nil
}

// Await runs work, which uses the database, and returns its error. If the
// database cannot write for as long as patience, it returns ErrStuck instead.
// Pebble cannot be interrupted, so the work then goes on when it can, and
// abandoned, unless it is nil, is called with its result.
func (p *Patient) Await(patience time.Duration, work func() error, abandoned func(error)) error {
	result, gaveUp := make(chan error), make(chan struct{})
	go func() {
		err := work()
		select {
		case result <- err:
		case <-gaveUp:
			if abandoned != nil {
				abandoned(err)
			}
		}
	}()
	const looks = 10
	tick := time.NewTicker(patience / looks)
	defer tick.Stop()
	for failing := 0; ; {
		select {
		case err := <-result:
			return err
		case <-tick.C:
		}
		cause := cmp.Or(p.Stuck(), p.background.Within(stillFailing))
		failing++
		if cause == nil {
			failing = 0
		}
		if failing == looks {
			close(gaveUp)
			return fmt.Errorf("%w: %w; %s", ErrStuck, cause, Remedy(cause))
		}
	}
}

// Remedy says what an operator can do about a write that fails.
func Remedy(cause error) string {
	switch {
	case lacksSpace(cause):
		return "free space on that file system, or inodes if `df -i` shows none left"
	case lacksDescriptors(cause):
		return "raise the limit of open files (`ulimit -n`, or LimitNOFILE for systemd)"
	}
	return "check the disk, and the permissions of the data directory"
}

// insist repeats a call for as long as it fails for lack of a resource.
func (p *Patient) insist(call func() error) error {
	err := p.WithRoom(call)
	if !isShortage(err) {
		return err
	}
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	for pause := firstPause; isShortage(err); pause = min(2*pause, lastPause) {
		p.shortage.Note(p.logger, "a database cannot write; will try again", err)
		time.Sleep(pause)
		err = call()
	}
	return err
}

func (p *Patient) open(call func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	err := p.insist(func() (err error) {
		f, err = call()
		return err
	})
	if err != nil {
		return nil, err
	}
	return &patientFile{File: f, fs: p}, nil
}

// Create implements vfs.FS.
func (p *Patient) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return p.open(func() (vfs.File, error) { return p.FS.Create(path, category) })
}

// OpenReadWrite implements vfs.FS.
func (p *Patient) OpenReadWrite(path string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return p.open(func() (vfs.File, error) { return p.FS.OpenReadWrite(path, category, options...) })
}

// OpenDir implements vfs.FS.
func (p *Patient) OpenDir(path string) (vfs.File, error) {
	return p.open(func() (vfs.File, error) { return p.FS.OpenDir(path) })
}

// Rename implements vfs.FS.
func (p *Patient) Rename(old, path string) error {
	return p.insist(func() error { return p.FS.Rename(old, path) })
}

// ReuseForWrite implements vfs.FS. It is a rename and an open, and only the second may have failed.
func (p *Patient) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return p.open(func() (vfs.File, error) {
		if _, err := p.Stat(old); err != nil {
			return p.FS.OpenReadWrite(path, category)
		}
		return p.FS.ReuseForWrite(old, path, category)
	})
}

// Lock implements vfs.FS. The lock is a file, which a new database has yet to make.
func (p *Patient) Lock(path string) (lock io.Closer, err error) {
	err = p.insist(func() (err error) {
		lock, err = p.FS.Lock(path)
		return err
	})
	return lock, err
}

// patientFile is a file whose writes wait as the calls of its Patient do.
type patientFile struct {
	vfs.File
	fs *Patient
}

func (f *patientFile) Write(p []byte) (written int, err error) {
	err = f.fs.insist(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (f *patientFile) WriteAt(p []byte, offset int64) (written int, err error) {
	err = f.fs.insist(func() (err error) {
		written, err = f.File.WriteAt(p, offset)
		return err
	})
	return written, err
}

// Preallocate does nothing on a full disk, where it would take all that the ballast has freed.
func (f *patientFile) Preallocate(offset, length int64) error {
	if f.fs.ballast.isSpent() {
		return nil
	}
	return f.File.Preallocate(offset, length)
}
