// Package rot flips bits in the files of a file system in memory, for tests.
package rot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// Files returns the paths of all files below dir, in order.
func Files(mem *vfs.MemFS, dir string) (paths []string) {
	names, _ := mem.List(dir) // A directory that has just gone has no files.
	slices.Sort(names)
	for _, name := range names {
		name = path.Join(dir, name)
		if info, err := mem.Stat(name); err == nil && info.IsDir() {
			paths = append(paths, Files(mem, name)...)
		} else {
			paths = append(paths, name)
		}
	}
	return paths
}

// Flip flips one bit in a file that nobody has open, and says which. Half of the
// time that is the newest write-ahead log among the paths, if they have one.
//
// With spareLast, a log's last commit is left alone. After a power cut that has
// taken the latest evidence, damage to it cannot be told from a torn write.
func Flip(mem *vfs.MemFS, paths []string, random *rand.Rand, spareLast bool) (string, error) {
	logs := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !isLog(p) })
	for range 1000 {
		victim := paths[random.IntN(len(paths))]
		if len(logs) > 0 && random.IntN(2) == 0 {
			victim = slices.Max(logs)
		}
		content, err := mem.UnsafeGetFileDataBuffer(victim)
		if err != nil {
			return "", err
		}
		size := len(bytes.TrimRight(content, "\x00"))
		if spareLast && isLog(victim) {
			size, err = lastCommit(mem, victim)
			if err != nil {
				return "", err
			}
		}
		if size == 0 {
			continue
		}
		at, bit := random.IntN(size), random.IntN(8)
		content[at] ^= 1 << bit
		return fmt.Sprintf("bit %d of byte %d of %d in %s", bit, at, size, victim), persist(mem, victim)
	}
	return "", errors.New("all files are empty")
}

func isLog(path string) bool { return strings.HasSuffix(path, ".log") }

func persist(mem *vfs.MemFS, path string) error {
	f, err := mem.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// lastCommit returns where the last commit that Pebble can read begins.
func lastCommit(mem *vfs.MemFS, name string) (last int, err error) {
	logs, err := wal.Scan(wal.Dir{FS: mem, Dirname: path.Dir(name)})
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(logs, func(log wal.LogicalLog) bool {
		_, found := log.SegmentLocation(0)
		return found == name
	})
	reader := logs[at].OpenForRead()
	for {
		commit, offset, err := reader.NextRecord()
		if err == nil {
			_, err = io.Copy(io.Discard, commit)
		}
		if err != nil {
			return last, reader.Close()
		}
		last = int(offset.Physical)
	}
}
