package storage

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
)

const witnessPath = dir + "/" + databaseDir + "/SYNCED"

// lossyLimits keep small records in one write-ahead log, and send large ones to segments.
func lossyLimits() limits {
	lim := defaultLimits()
	lim.tail = lim.spill
	return lim
}

// fillWAL writes 5 records to partition 0, each of which crosses a block of the
// write-ahead log. Between them come a table of partition 1, and later another
// and the first one of partition 2.
func fillWAL(t *testing.T, fs vfs.FS) *Engine {
	s := openTest(t, Options{FS: fs}, lossyLimits())
	for i, id := range []int{0, 1, 0, 0, 0, 1, 2, 0} {
		size := 40_000 + i
		if id > 0 {
			size = 100_000
		}
		put(t, s.Log(partition(id)), sized(size))
		settle(t, s.Log(partition(id)))
	}
	return s
}

// flipWAL damages the record that fillWAL wrote in a step.
func flipWAL(t *testing.T, mem *vfs.MemFS, step int) {
	content, err := mem.UnsafeGetFileDataBuffer(slices.Max(databaseFiles(t, mem, ".log")))
	must(t, err)
	at := bytes.Index(content, sized(40_000 + step).Value[:1000])
	if at < 0 {
		t.Fatal("the record is not in the write-ahead log")
	}
	content[at+500] ^= 1
}

// filesIn returns the names in one of the engine's directories.
func filesIn(fs vfs.FS, name string) []string {
	names, _ := fs.List(dir + "/" + name) // it may not exist
	return names
}

func ends(s *Engine) (got [3]ids.Offset) {
	for i := range got {
		got[i] = s.Log(partition(i)).Bounds().End
	}
	return got
}

func TestAWALThatEndsEarlyIsNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		step                int
		killed, unwitnessed bool
		ends                [3]ids.Offset
		setAside            int // the log, and the segments that hold lost tables
	}{
		"in the middle":                     {step: 3, ends: [3]ids.Offset{2, 1, 0}, setAside: 3},
		"as the last release left it":       {step: 3, unwitnessed: true, ends: [3]ids.Offset{2, 1, 0}, setAside: 3},
		"the last commit of a dead process": {step: 7, killed: true, ends: [3]ids.Offset{4, 2, 1}, setAside: 1},
	} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewCrashableMem()
			s := fillWAL(t, mem)
			if !c.killed {
				must(t, s.Close())
			}
			mem = mem.CrashClone(everything())
			if c.unwitnessed {
				must(t, mem.Remove(witnessPath))
			}
			segments := filesIn(mem, segmentsDir)
			flipWAL(t, mem, c.step)

			after := openTest(t, Options{FS: mem}, lossyLimits())
			if after.Disk() == s.Disk() || ends(after) != c.ends {
				t.Fatalf("same disk id: %v; the logs end at %v, want %v", after.Disk() == s.Disk(), ends(after), c.ends)
			}
			put(t, after.Log(partition(1)), sized(100_001))
			settle(t, after.Log(partition(1)))
			for i := range c.ends {
				_, _, err := readAll(after.Log(partition(i)), 1<<20)
				must(t, err)
			}
			must(t, after.Close())
			must(t, noneUnlinked(mem, segments))
			aside := filesIn(mem, setAsideDir)
			if len(aside) != c.setAside {
				t.Fatalf("set aside: %v; want %d files", aside, c.setAside)
			}
			for _, name := range aside {
				if flip(t, mem, dir+"/"+setAsideDir+"/"+name, 100_001) {
					t.Fatalf("a later spill has written into %s", name)
				}
			}
			if openTest(t, Options{FS: mem}, lossyLimits()).Disk() != after.Disk() {
				t.Fatal("one loss has changed the disk id twice")
			}
		})
	}
}

func noneUnlinked(fs vfs.FS, segments []string) error {
	left := slices.Concat(filesIn(fs, segmentsDir), filesIn(fs, setAsideDir))
	for _, name := range segments {
		if !slices.Contains(left, name) {
			return errors.New(name + " was unlinked")
		}
	}
	return nil
}

func TestPowerCutWhileALossIsAdmitted(t *testing.T) {
	mem := vfs.NewCrashableMem()
	s := fillWAL(t, mem)
	must(t, s.Close())
	flipWAL(t, mem, 3)
	mem = mem.CrashClone(everything())
	segments := filesIn(mem, segmentsDir)

	fs, survivors := newHookFS(mem), make(chan *vfs.MemFS, 1000)
	fs.set(func(op errorfs.Op) error {
		if isSync(op) {
			survivors <- mem.CrashClone(vfs.CrashCloneCfg{})
			survivors <- mem.CrashClone(everything())
		}
		return nil
	})
	must(t, openTest(t, Options{FS: fs}, quietLimits()).Close())
	close(survivors)
	for survivor := range survivors {
		after := openTest(t, Options{FS: survivor}, quietLimits())
		if after.Disk() == s.Disk() {
			t.Fatal("the loss was forgotten")
		}
		must(t, errors.Join(after.Close(), noneUnlinked(survivor, segments)))
	}
}

// An older release runs Pebble on the database, and leaves the evidence as it was.
func TestStaleEvidenceRaisesNoAlarmAndProvesNothing(t *testing.T) {
	mem := vfs.NewMem()
	s := fillWAL(t, mem)
	must(t, s.Close())
	db, err := pebble.Open(dir+"/"+databaseDir, &pebble.Options{FS: mem, Logger: silence{}})
	must(t, err)
	must(t, db.Close())
	paths, _ := segmentFiles(t, mem)
	const stray = "0000000000000002.seg"
	must(t, mem.Link(paths[0], dir+"/"+segmentsDir+"/"+stray))

	after := openTest(t, Options{FS: mem}, lossyLimits())
	if after.Disk() != s.Disk() || ends(after) != [3]ids.Offset{5, 2, 1} {
		t.Fatalf("same disk id: %v; the logs end at %v", after.Disk() == s.Disk(), ends(after))
	}
	if aside := filesIn(mem, setAsideDir); !slices.Equal(aside, []string{stray}) {
		t.Fatalf("set aside: %v", aside)
	}
}

type silence struct{ pebble.Logger }

func (silence) Infof(string, ...any) {}

func TestAManifestThatEndsEarlyIsDamage(t *testing.T) {
	fs, _ := closedStore(t)
	rewriteFile(t, fs, slices.Max(databaseFiles(t, fs, "/MANIFEST-")), func(b []byte) []byte { b[len(b)-1] ^= 1; return b })
	tables := databaseFiles(t, fs, ".sst")
	if _, err := Open(Options{FS: fs, Dir: dir}); !errors.Is(err, ErrDamaged) || len(databaseFiles(t, fs, ".sst")) != len(tables) {
		t.Fatalf("Open: %v", err)
	}
}

func TestACommitTakesOneSync(t *testing.T) {
	const commits = 200
	fs, syncs := newHookFS(vfs.NewMem()), make(chan string, 10*commits)
	l := openTest(t, Options{FS: fs}, quietLimits()).Log(partition(0))
	fs.set(func(op errorfs.Op) error {
		if isSync(op) && strings.HasSuffix(op.Path, witnessPath) {
			syncs <- op.Path
		}
		return nil
	})
	for range commits {
		must(t, l.sync(t.Context()))
	}
	if len(syncs) > commits/2 {
		t.Fatalf("%d commits synced the evidence %d times", commits, len(syncs))
	}
	await.Eventually(t, "the evidence is synced by itself", func() bool { return len(syncs) > 0 })
}
