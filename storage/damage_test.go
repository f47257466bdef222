package storage

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
)

func rewriteFile(t *testing.T, fs vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	f, err := fs.Open(path)
	must(t, err)
	data, err := io.ReadAll(f)
	must(t, errors.Join(err, f.Close()))
	f, err = fs.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = f.Write(change(data))
	must(t, errors.Join(err, f.Close()))
}

// flip changes a byte of the record that sized(n) makes, and reports whether the file holds it.
func flip(t *testing.T, fs vfs.FS, path string, n int) (found bool) {
	rewriteFile(t, fs, path, func(data []byte) []byte {
		if at := bytes.Index(data, sized(n).Value); at >= 0 {
			data[at+n/2], found = data[at+n/2]^1, true
		}
		return data
	})
	return found
}

// closedStore returns a disk whose partition 0 is one segment, and partition 1 a tail.
func closedStore(t *testing.T) (fs *vfs.MemFS, segment string) {
	fs = vfs.NewMem()
	s := openTest(t, Options{FS: fs}, quietLimits())
	put(t, s.Log(partition(0)), sized(5000))
	put(t, s.Log(partition(1)), sized(777))
	settle(t, s.Log(partition(0)))
	must(t, s.Close())
	must(t, openTest(t, Options{FS: fs}, quietLimits()).Close()) // moves the WAL into a table
	paths, _ := segmentFiles(t, fs)
	return fs, paths[0]
}

func TestDamagedSegment(t *testing.T) {
	for name, harm := range map[string]func(*vfs.MemFS, string){
		"flipped": func(fs *vfs.MemFS, path string) { flip(t, fs, path, 5000) },
		"short": func(fs *vfs.MemFS, path string) {
			rewriteFile(t, fs, path, func(b []byte) []byte { return b[:len(bytes.TrimRight(b, "\x00"))-1] })
		},
		"missing": func(fs *vfs.MemFS, path string) { must(t, fs.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			fs, path := closedStore(t)
			harm(fs, path)
			told := make(chan ids.Partition, 10)
			opts := Options{FS: fs, OnDamage: func(p ids.Partition, _ error) { told <- p }}
			lim := smallLimits()
			if name == "flipped" {
				lim.scrubPause = time.Millisecond
			}
			s := openTest(t, opts, lim)
			if p := <-told; p != partition(0) { // with nobody reading
				t.Fatalf("%v was blamed", p)
			}
			if c, err := s.Log(partition(0)).Read(nil, 0, noLimit, 1); !errors.Is(err, ErrDamaged) || len(c.Batches) > 0 {
				t.Fatalf("read %d bytes, %v", len(c.Batches), err)
			}
			_, _, err := readAll(s.Log(partition(1)), 1)
			must(t, errors.Join(err, s.Close()))

			s = openTest(t, opts, smallLimits())
			l := s.Log(partition(0))
			if !l.Damaged() {
				t.Fatal("a restart forgot the damage")
			}
			must(t, l.Reset(logstate.Checkpoint{}))
			must(t, s.Close())
			aside, _ := fs.List(dir + "/" + damagedDir)
			if left, _ := segmentFiles(t, fs); len(left) > 0 || (len(aside) == 1) == (name == "missing") {
				t.Fatalf("files left: %v; set aside: %v", left, aside)
			}
			if openTest(t, opts, smallLimits()).Log(partition(0)).Damaged() {
				t.Fatal("still damaged after a reset")
			}
		})
	}
}

func databaseFiles(t *testing.T, fs vfs.FS, part string) (paths []string) {
	names, err := fs.List(dir + "/" + databaseDir)
	must(t, err)
	for _, name := range names {
		if strings.Contains("/"+name, part) {
			paths = append(paths, dir+"/"+databaseDir+"/"+name)
		}
	}
	if len(paths) == 0 {
		t.Fatalf("none of %v is a %s", names, part)
	}
	return paths
}

func TestDamagedDatabaseIsSetAsideWithItsSegments(t *testing.T) {
	garble := func(part string) func(*vfs.MemFS) {
		return func(fs *vfs.MemFS) {
			for _, path := range databaseFiles(t, fs, part) {
				rewriteFile(t, fs, path, func(b []byte) []byte { b[9] ^= 1; return b })
			}
		}
	}
	for name, harm := range map[string]func(*vfs.MemFS){
		"table":    garble(".sst"),
		"manifest": garble("/MANIFEST-"),
		"gone":     func(fs *vfs.MemFS) { must(t, fs.RemoveAll(dir+"/"+databaseDir)) },
		"gone with the format": func(fs *vfs.MemFS) {
			must(t, errors.Join(fs.RemoveAll(dir+"/"+databaseDir), fs.Remove(dir+"/"+formatFile)))
		},
		"format": func(fs *vfs.MemFS) { rewriteFile(t, fs, dir+"/"+formatFile, func([]byte) []byte { return nil }) },
		"found while open": func(fs *vfs.MemFS) {
			fatal := make(chan error, 1)
			s := openTest(t, Options{FS: fs, OnFatal: func(err error) { fatal <- err }}, quietLimits())
			s.fail(ErrDamaged) // as Pebble's listener does
			if err := <-fatal; !errors.Is(err, ErrDamaged) || !errors.Is(s.Close(), ErrDamaged) {
				t.Fatalf("OnFatal: %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			fs, path := closedStore(t)
			harm(fs)
			for range 2 {
				if s, err := Open(Options{FS: fs, Dir: dir}); !errors.Is(err, ErrDamaged) {
					t.Fatalf("Open: %v, %v", s != nil && s.Close() == nil, err)
				}
			}
			aside, err := SetAside(fs, dir+"/")
			must(t, err)
			_, err = fs.Stat(strings.Replace(path, dir, aside, 1))
			must(t, err)
			if got := openTest(t, Options{FS: fs}, smallLimits()).Partitions(); len(got) > 0 {
				t.Fatalf("a new store holds %v", got)
			}
		})
	}
}

func TestOpenRefusesWithoutCallingItDamage(t *testing.T) {
	opts := Options{Dir: t.TempDir() + "/a/b"}
	s := openTest(t, opts, defaultLimits())
	if _, err := Open(opts); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "another ebb") {
		t.Fatalf("a second Open: %v", err)
	}
	must(t, s.Close())
	rewriteFile(t, vfs.Default, opts.Dir+"/"+formatFile, func([]byte) []byte { return []byte("ebb storage format 3\n") })
	if _, err := Open(opts); !errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrDamaged) {
		t.Fatalf("a newer format: %v", err)
	}
}

func TestPowerCutWhileAStoreIsMade(t *testing.T) {
	mem := vfs.NewCrashableMem()
	fs, survivors := newHookFS(mem), make(chan *vfs.MemFS, 1000)
	fs.set(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			survivors <- mem.CrashClone(vfs.CrashCloneCfg{})
		}
		return nil
	})
	must(t, openTest(t, Options{FS: fs}, quietLimits()).Close())
	close(survivors)
	for survivor := range survivors {
		must(t, openTest(t, Options{FS: survivor}, quietLimits()).Close())
	}
}

func TestStraysAreSwept(t *testing.T) {
	fs, path := closedStore(t)
	foreign := dir + "/" + segmentsDir + "/notes.txt"
	must(t, errors.Join(fs.Link(path, dir+"/"+segmentsDir+"/0000000000000002.seg"), fs.Link(path, foreign)))
	must(t, openTest(t, Options{FS: fs}, smallLimits()).Close())
	if left, _ := segmentFiles(t, fs); len(left) != 2 || left[0] != path && left[1] != path {
		t.Fatalf("left: %v; want %s and %s", left, path, foreign)
	}
}

func TestAFailedSyncStopsTheStore(t *testing.T) {
	for suffix, size := range map[string]int{".log": 10, ".seg": 5000} {
		t.Run(suffix, func(t *testing.T) {
			fs, fatal := newHookFS(vfs.NewMem()), make(chan error, 1)
			s := openTest(t, Options{FS: fs, OnFatal: func(err error) { fatal <- err }}, smallLimits())
			fs.set(func(op errorfs.Op) error {
				if isSync(op) && strings.HasSuffix(op.Path, suffix) {
					fs.clear() // a second try would succeed
					return errorfs.ErrInjected
				}
				return nil
			})
			l := s.Log(partition(0))
			b := put(t, l, sized(size))
			cause := <-fatal
			for what, err := range map[string]error{"Append": l.Append(chunkOf(1, b)), "Admit": s.Admit(t.Context()), "Close": s.Close()} {
				if !errors.Is(err, cause) {
					t.Errorf("%s: %v; want %v", what, err, cause)
				}
			}
			if b := l.Bounds(); b.Durable != 0 {
				t.Fatalf("durable without a sync: %+v", b)
			}
		})
	}
}

func TestADamagedTailHoldsUpNoAppend(t *testing.T) {
	fs, _ := closedStore(t)
	if !flip(t, fs, databaseFiles(t, fs, ".blob")[0], 777) {
		t.Fatal("the tail is not in the blob file")
	}
	l := openTest(t, Options{FS: fs}, quietLimits()).Log(partition(1))
	for range 5 {
		put(t, l, sized(5000))
		settle(t, l)
	}
	if _, _, err := readAll(l, 1); !errors.Is(err, ErrDamaged) || !l.Damaged() {
		t.Fatalf("reading a damaged tail: %v", err)
	}
	l.SetStart(1)
	if got, _, err := readAll(l, 1); err != nil || len(got) != 5 {
		t.Fatalf("read %d records after the damage: %v", len(got), err)
	}
}
