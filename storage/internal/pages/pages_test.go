package pages

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAFlushedFileHoldsWhatWasWrittenAndThenZeros(t *testing.T) {
	for _, direct := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "file")
		f, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		w, want := NewWriter(f, Size, Huge()[:4*Size], direct), make([]byte, Size)
		for i, n := range []int{1, Size - 1, 4 * Size, 100, 0, 9*Size + 7, 3} {
			p := make([]byte, n)
			rand.Read(p)
			want = append(want, p...)
			if written, err := w.Write(p); written != n || err != nil || w.End() != int64(len(want)) {
				t.Fatalf("wrote %d of %d bytes, up to %d: %v", written, n, w.End(), err)
			}
			end, err := w.Flush(i % 2 * Size)
			got, _ := os.ReadFile(path)
			if err != nil || end%Size != 0 || end < w.End() || end > int64(len(got)) ||
				!bytes.Equal(got, append(bytes.Clone(want), make([]byte, len(got)-len(want))...)) {
				t.Fatalf("direct %t: after %d bytes the file has %d, and the zeros end at %d: %v", direct, len(want), len(got), end, err)
			}
		}
	}
}
