package httpapi

import (
	"fmt"
	"net/http"
	"strings"
)

const (
	// maxBody is far above any request of this API, except those of a restore.
	maxBody = 1 << 20
	// maxRestoreBody holds the largest batch, in base64.
	maxRestoreBody = 96 << 20
	// smallBody is what every connection may send at any time. Headers may be as large.
	smallBody = 64 << 10
	// maxLargeBodies bounds the memory of the requests that are larger, or do not give their size.
	maxLargeBodies = 16
)

// limitBodies bounds the size of each request's body, and of all of them together.
func limitBodies(next http.Handler) http.Handler {
	large := make(chan struct{}, maxLargeBodies)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sizeUnknown := r.ContentLength < 0
		if sizeUnknown || r.ContentLength > smallBody {
			select {
			case large <- struct{}{}:
				defer func() { <-large }()
			default:
				Fail(w, fmt.Errorf("the node is reading %d large requests already; try again", maxLargeBodies))
				return
			}
		}
		limit := int64(maxBody)
		if strings.HasPrefix(r.URL.Path, "/v1/restore/") {
			limit = maxRestoreBody
		}
		http.MaxBytesHandler(next, limit).ServeHTTP(w, r)
	})
}
