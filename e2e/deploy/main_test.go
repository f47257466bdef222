package deploy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ebb/ebb/e2e/e2etest"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		e2etest.Must(t, err)
		return value
	}
}

// deployed returns the text of a file in deploy/.
func deployed(t testing.TB, name string) string {
	return string(must(os.ReadFile(filepath.Join("../../deploy", name)))(t))
}
