package quorum

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ebb/ebb/internal/dbguard/rot"
	"github.com/ebb/ebb/internal/metadata"
)

func mustOpen(t *testing.T, fs vfs.FS) *Log {
	t.Helper()
	log, err := OpenLog(fs, "raft", quiet())
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func founded(t *testing.T, fs vfs.FS) *Log {
	log := mustOpen(t, fs)
	must(t, log.Found(metadata.Found("test", metadata.Register{Member: log.Member()})))
	return log
}

func counts(t *testing.T, from, to, term uint64) []*pb.Entry {
	var entries []*pb.Entry
	for index := from; index <= to; index++ {
		entry, err := envelope{ID: RequestID(index), Command: count()}.entry()
		must(t, err)
		entry.Index, entry.Term = new(index), new(term)
		entries = append(entries, entry)
	}
	return entries
}

func TestTheLogKeepsWhatWasSynced(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := founded(t, fs)
	defer log.Close()
	want := log.stored
	snapshot := func(index uint64) *pb.Snapshot {
		s, err := (&machine{index: index, term: 3, state: log.State()}).snapshot()
		must(t, err)
		return s
	}
	for step, writes := range [][]Write{
		{{Entries: counts(t, 2, 9, 2), Sync: true}},
		{{Entries: counts(t, 5, 6, 3), Sync: true}},
		{{HardState: &pb.HardState{Term: new(uint64(3)), Commit: new(uint64(5))}}, {Sync: true}},
		{{Snapshot: snapshot(4), KeepTail: true, Sync: true}},
		{{Entries: counts(t, 7, 30, 3)}, {Snapshot: snapshot(20), Sync: true}},
		{{Entries: counts(t, 21, 22, 3), Sync: true}},
	} {
		for _, w := range writes {
			must(t, log.save([]Write{w}))
			want = want.with(w)
		}
		after := mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}))
		got := after.stored
		must(t, after.Close())
		same := proto.Equal(&pb.Message{Snapshot: got.Snapshot, Entries: got.Entries}, &pb.Message{Snapshot: want.Snapshot, Entries: want.Entries})
		if !same || !proto.Equal(got.HardState, want.HardState) || after.Member() != log.Member() {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}

func TestRecoverCountsEntriesNotKnownToBeCommitted(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := founded(t, fs)
	must(t, log.save([]Write{{Entries: []*pb.Entry{func() *pb.Entry {
		entry, err := envelope{ID: 1, Command: metadata.Command{Register: new(registration(7))}}.entry()
		must(t, err)
		entry.Index, entry.Term = new(uint64(2)), new(uint64(1))
		return entry
	}()}, Sync: true}}))
	must(t, log.Close())
	log = mustOpen(t, fs)
	defer log.Close()
	must(t, log.Recover(nil, true))

	after := mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}))
	defer after.Close()
	if after.State().Node(7) == nil || after.Generation() == 0 || after.stored.lastIndex() < recoveryGap {
		t.Errorf("generation %d at index %d has %+v", after.Generation(), after.stored.lastIndex(), after.State())
	}
}

func TestLogsThatCannotBeUsed(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*pebble.DB) error
		want  error
	}{
		"newer":       {func(db *pebble.DB) error { return db.Set([]byte(keyOwner), []byte(`{"format":2}`), nil) }, ErrNewerFormat},
		"no owner":    {func(db *pebble.DB) error { return db.Delete([]byte(keyOwner), nil) }, ErrDamaged},
		"no snapshot": {func(db *pebble.DB) error { return db.Delete([]byte(keySnapshot), nil) }, ErrDamaged},
		"a gap":       {func(db *pebble.DB) error { return db.Delete(entryKey(3), nil) }, ErrDamaged},
		"no tail":     {func(db *pebble.DB) error { return db.Delete(entryKey(4), nil) }, ErrDamaged},
	} {
		fs := vfs.NewMem()
		log := founded(t, fs)
		must(t, log.save([]Write{{Entries: counts(t, 2, 4, 1), HardState: &pb.HardState{Term: new(uint64(1)), Commit: new(uint64(4))}}}))
		must(t, errors.Join(c.spoil(log.db), log.Close()))
		if _, err := OpenLog(fs, "raft", quiet()); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// A flipped byte in a table may go unnoticed only if it changes nothing.
func TestAFlippedByteIsDamage(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := founded(t, fs)
	must(t, log.save([]Write{{Entries: counts(t, 2, 200, 1), Sync: true}}))
	must(t, errors.Join(log.db.Flush(), log.Close()))
	names, err := fs.List("raft")
	must(t, err)
	random, noticed := rand.New(rand.NewPCG(1, 1)), 0
	for _, name := range names {
		for i := 0; i < 30 && strings.HasSuffix(name, ".sst"); i++ {
			copied := fs.CrashClone(vfs.CrashCloneCfg{})
			content, err := copied.UnsafeGetFileDataBuffer("raft/" + name)
			must(t, err)
			content[random.IntN(len(content))] ^= 0x55
			switch after, err := OpenLog(copied, "raft", quiet()); {
			case errors.Is(err, ErrDamaged):
				noticed++
			case err != nil || after.Member() != log.Member() || after.stored.lastIndex() != 200:
				t.Fatalf("got %+v, %v", after, err)
			default:
				must(t, after.Close())
			}
		}
	}
	if noticed == 0 {
		t.Error("no flip was noticed")
	}
}

func TestAWALThatEndsEarlyIsDamage(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := founded(t, fs)
	for index := uint64(2); index < 2000; index += 500 {
		must(t, log.save([]Write{{Entries: counts(t, index, index+499, 1), Sync: true}}))
	}
	must(t, log.Close())
	logs := slices.DeleteFunc(rot.Files(fs, "raft"), func(path string) bool { return !strings.HasSuffix(path, ".log") })
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		copied := fs.CrashClone(vfs.CrashCloneCfg{})
		flipped, err := rot.Flip(copied, []string{slices.Max(logs)}, random, false)
		must(t, err)
		if _, err := OpenLog(copied, "raft", quiet()); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: %v", flipped, err)
		}
	}
}

func TestTheLogSpendsItsBallastOnAFullDisk(t *testing.T) {
	mem := vfs.NewMem()
	mem.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 10 << 30})
	before := founded(t, mem)
	must(t, before.Close())
	mem.TestingSetDiskUsage(vfs.DiskUsage{UsedBytes: 10 << 30})
	var freed atomic.Bool
	log := mustOpen(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemove {
			freed.Store(true)
		}
		if op.Kind == errorfs.OpFileWrite && !freed.Load() {
			return syscall.ENOSPC
		}
		return nil
	})))
	must(t, errors.Join(log.save([]Write{{Entries: counts(t, 2, 3, 1), Sync: true}}), log.Close()))
	if log.Member() != before.Member() {
		t.Error("a full disk has made it another member")
	}
}
