package shard

import (
	"go/build"
	"strings"
	"testing"
)

func TestShardsKnowNoMachine(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, "/coordinator") && !strings.HasSuffix(path, "/statemachine") {
			t.Errorf("package shard imports %s", path)
		}
	}
}
