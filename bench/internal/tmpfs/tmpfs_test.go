package tmpfs

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFullFileSystemRefusesWritesUntilFreed(t *testing.T) {
	f, err := Mount(64 << 20)
	if err != nil {
		t.Skip(err)
	}
	defer f.Close()
	write := func(size int) error { return os.WriteFile(filepath.Join(f.Dir, "data"), make([]byte, size), 0o600) }
	if err := f.Fill(); err != nil {
		t.Fatal(err)
	}
	if err := write(1); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write to the full file system ends with %v", err)
	}
	if err := errors.Join(f.Free(), write(2*fillerBytes)); err != nil {
		t.Error(err)
	}
}
