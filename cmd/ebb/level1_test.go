package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// level1-node FILE starts a mock that answers as commit 39cfd5a does, and puts its address in $OLD.
// The file is its status, in which variables are expanded.
func mockLevel1(ts *testscript.TestScript, _ bool, args []string) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	ts.Defer(server.Close)
	ts.Setenv("OLD", server.Listener.Addr().String())
	status := os.Expand(ts.ReadFile(args[0]), ts.Getenv)
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, status) // An error means that the command has gone.
	})
}
