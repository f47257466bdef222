package httpapi

import (
	"embed"
	"net/http"
)

//go:embed console openapi.yaml
var files embed.FS

// policy lets the console load its own files and call its own node, and nothing
// else. Trusted Types make the browser refuse any string as markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func serveFile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache") // An upgrade changes the files and keeps their names.
	name := r.URL.Path
	switch name {
	case "/":
		name = "console/index.html"
	case "/openapi.yaml":
		w.Header().Set("Content-Type", "application/yaml")
	}
	http.ServeFileFS(w, r, files, name)
}
