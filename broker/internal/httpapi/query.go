package httpapi

import (
	"net/http"

	"github.com/ebb/ebb/internal/metadata"
)

// queryOptions has the one option that each of these routes takes in its query.
var queryOptions = map[string]string{"DELETE /v1/drains": "rack", "DELETE /v1/nodes/{node}": "accept_loss"}

// checkQuery refuses a change whose query has an option that would be ignored. With ?dry_run=true the change would be made.
func checkQuery(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		changes := r.Method != http.MethodGet && r.Method != http.MethodHead
		for option := range r.URL.Query() {
			if changes && option != queryOptions[r.Pattern] {
				Fail(w, metadata.Errorf(metadata.Invalid, "this call takes no %.40q in its query; options such as dry_run go in the body", option))
				return
			}
		}
		next.ServeHTTP(w, r)
	}
}
