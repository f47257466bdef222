package listener

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
)

// fatalPanics has a panic in a handler end the process, as one in any other goroutine does.
// net/http would recover, and leave the node running with whatever was half changed.
func fatalPanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			failure := recover()
			if failure == nil {
				return
			}
			if err, ok := failure.(error); ok && errors.Is(err, http.ErrAbortHandler) {
				panic(failure) // This is the usual way to cut a reply short.
			}
			report := fmt.Sprintf("%v\n\nin the handler of %s %s:\n%s", failure, r.Method, r.URL.Path, debug.Stack())
			go panic(report)
			select {}
		}()
		next.ServeHTTP(w, r)
	})
}
