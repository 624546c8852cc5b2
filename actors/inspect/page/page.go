// Package page embeds the read-only web page. It draws itself from the JSON routes.
package page

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed index.html page.css *.js
var files embed.FS

// policy allows no inline code and no outside address, should a user's text ever become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
	"img-src data:; frame-ancestors 'none'"

// Register adds the page's routes.
func Register(mux *http.ServeMux) {
	server := http.FileServerFS(files)
	scripts, _ := fs.Glob(files, "*.js") // The pattern is valid.
	for _, path := range append(scripts, "{$}", "page.css") {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", policy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			server.ServeHTTP(w, r)
		})
	}
}
