package dbguard

import (
	"errors"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestOnlyAFailedSyncOfADirectoryIsErrSync(t *testing.T) {
	for failing, want := range map[errorfs.OpKind]bool{errorfs.OpOpenDir: false, errorfs.OpFileSync: true} {
		fsys := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == failing {
				return syscall.EIO
			}
			return nil
		}))
		if err := SyncDir(fsys, "/"); !errors.Is(err, syscall.EIO) || errors.Is(err, ErrSync) != want {
			t.Errorf("when operation %v fails: %v", failing, err)
		}
	}
}
