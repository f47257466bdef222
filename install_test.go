package ebb_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var install = flag.Bool("install", false, "test installation from a clone of HEAD; it needs git and a module proxy, and compiles ebb twice")

func clone(t *testing.T, options ...string) string {
	if !*install {
		t.Skip("needs -install")
	}
	dir := filepath.Join(t.TempDir(), "ebb")
	run(t, ".", nil, append([]string{"git", "clone", "-q", ".", dir}, options...)...)
	return dir
}

func TestInstallFromAClone(t *testing.T) {
	dir, bin := clone(t), t.TempDir()
	// The version comes from git, as it does by default, whatever the flags of this environment.
	run(t, dir, []string{"GOBIN=" + bin, "GOFLAGS=-buildvcs=auto"}, "go", "install", "./cmd/ebb")
	commit := run(t, dir, nil, "git", "rev-parse", "HEAD")[:12]
	tag := strings.TrimSpace(run(t, dir, nil, "git", "tag", "--points-at", "HEAD"))
	if got := run(t, bin, nil, "./ebb", "version"); !strings.Contains(got, commit) && (tag == "" || !strings.Contains(got, tag)) {
		t.Errorf("ebb version says %q of commit %s", got, commit)
	}
}

const importer = `package main

import (
	"context"
	"fmt"

	"` + module + `broker"
	"` + module + `client"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	node := must(broker.Start(ctx, broker.Config{Listen: "127.0.0.1:0"}))
	defer node.Close()
	c := must(client.New(client.Config{Brokers: []string{node.Addr()}}))
	defer c.Close()
	producer := must(c.NewProducer(ctx, "greetings", client.ProducerOptions{}))
	defer producer.Close()
	must(producer.Produce(ctx, client.Record{}))
	fmt.Print("offset ", must(producer.Produce(ctx, client.Record{}))[0].Offset)
}
`

func TestAnotherModuleImportsFromAGitURL(t *testing.T) {
	bare, dir, path := clone(t, "--bare"), t.TempDir(), strings.TrimSuffix(module, "/")
	// A module cache of its own keeps this stand-in for the real URL out of the user's, from which it takes the dependencies.
	user := strings.Fields(run(t, ".", nil, "go", "env", "GOMODCACHE", "GOPROXY"))
	env := []string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOPROXY=file://" + user[0] + "/cache/download," + user[1], "GOPRIVATE=" + path,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + bare + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + path,
		"GIT_ALLOW_PROTOCOL=file", "CGO_ENABLED=0",
	}
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte(importer), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, dir, env, "go", "mod", "init", "example.com/importer")
	run(t, dir, env, "go", "get", path+"@HEAD")
	run(t, dir, env, "go", "get", ".")
	if got := run(t, dir, env, "go", "run", "."); got != "offset 1" {
		t.Errorf("the program printed %q", got)
	}
}
