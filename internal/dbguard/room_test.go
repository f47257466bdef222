package dbguard

import (
	"errors"
	"log/slog"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestASmallWriteGetsAsMuchBallastAsItNeeds(t *testing.T) {
	dir := t.TempDir()
	p := NewPatient(vfs.Default, dir, 1<<20, slog.New(slog.DiscardHandler))
	defer p.Close()
	needs := func(freed int) func() error {
		return func() error {
			pieces, err := p.List(dir)
			if err == nil && len(pieces) > ballastPieces-freed {
				return syscall.ENOSPC
			}
			return err
		}
	}
	if err := p.WithRoom(needs(2)); err != nil || needs(3)() == nil {
		t.Errorf("a write that needs two pieces gets %v, or has taken more", err)
	}
	if err := p.WithRoom(needs(ballastPieces + 1)); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write that needs more than there is gets %v", err)
	}
}
