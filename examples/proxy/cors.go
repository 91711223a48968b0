package main

import "net/http"

const allowOrigin = "Access-Control-Allow-Origin"

// withOrigin lets the pages of -allow-origin read every answer, refusals included.
func withOrigin(next http.Handler) http.Handler {
	if *origin == "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(allowOrigin, *origin)
		next.ServeHTTP(w, r)
	})
}

// allowBrowsers answers a CORS preflight, which the authorizer passes on without a token. It
// allows nothing unless withOrigin has named an origin.
func allowBrowsers(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header()["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"] // "*" would not cover Authorization
	w.WriteHeader(http.StatusNoContent)
}
