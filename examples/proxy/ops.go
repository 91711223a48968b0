package main

import (
	"expvar"
	"fmt"
	"net/http"
	"runtime"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func opsHandler(tokens tokenstore.TokenStore, auth *authorizer.Authorizer, metering *meter.Meter, limiter *limit.Limiter, usage *dbi.Store) http.Handler {
	// Not expvar.Handler, which would publish the command line and any password in it.
	var vars expvar.Map
	vars.Set("authorizer", expvar.Func(func() any { return auth.Stats() }))
	vars.Set("meter", expvar.Func(func() any { return metering.Stats() }))
	vars.Set("limits", expvar.Func(func() any { return limiter.Stats() }))
	vars.Set("usage", expvar.Func(func() any { return usage.Stats() }))
	if store, ok := tokens.(*pg.Store); ok {
		vars.Set("tokens", expvar.Func(func() any { return store.Stats() }))
	}
	vars.Set("goroutines", expvar.Func(func() any { return runtime.NumGoroutine() }))
	vars.Set("memstats", expvar.Get("memstats"))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/vars", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, vars.String())
	})
	// The usage database is no condition: while it is down, events go to the spool.
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !tokens.Available() {
			http.Error(w, tokenstore.ErrUnavailable.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}
