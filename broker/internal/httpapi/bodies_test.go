package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestFewLargeBodiesAreReadAtOnce(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	handler := limitBodies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			entered <- struct{}{}
			<-release
		}
	}))
	post := func(path string, size int64) int {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(""))
		r.ContentLength = size
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w.Code
	}
	var slow sync.WaitGroup
	for range maxLargeBodies {
		slow.Go(func() { post("/slow", maxBody) })
		<-entered
	}
	for size, want := range map[int64]int{
		0: http.StatusOK, smallBody: http.StatusOK, smallBody + 1: http.StatusServiceUnavailable, -1: http.StatusServiceUnavailable,
	} {
		if got := post("/", size); got != want {
			t.Errorf("a body of size %d gets %d, want %d", size, got, want)
		}
	}
	close(release)
	slow.Wait()
	if got := post("/", maxBody); got != http.StatusOK {
		t.Errorf("a large body gets %d after the others have ended", got)
	}
}
