// Package pgstats describes the Stats of the PostgreSQL token store as metrics.
package pgstats

import (
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// TokenStore returns the metrics of a store.
func TokenStore(store *pg.Store) stats.Source {
	type s = pg.Stats
	return stats.NewSource(store, (*pg.Store).Stats,
		stats.State("tollgate.token_store.up", "Whether the token store is available; 0 until it is started.",
			func(s *s) bool { return s.Available }),
		stats.State("tollgate.token_store.listening", "Whether notifications arrive, so that tokens are cached.",
			func(s *s) bool { return s.Listening }),
		stats.Count("tollgate.token_store.connects", "{attempt}", "Attempts to connect that succeeded.",
			func(s *s) int64 { return s.Connects }),
		stats.Count("tollgate.token_store.failed_connects", "{attempt}", "Attempts to connect that failed.",
			func(s *s) int64 { return s.FailedConnects }),
		stats.Count("tollgate.token_store.lookups", "{lookup}", "Tokens that were looked up.",
			func(s *s) int64 { return s.Lookups }),
		stats.Count("tollgate.token_store.overflows", "{lookup}", "Lookups that found the queue full.",
			func(s *s) int64 { return s.Overflows }),
		stats.Count("tollgate.token_store.queries", "{query}", "Round trips that the lookups shared.",
			func(s *s) int64 { return s.Queries }),
		stats.Count("tollgate.token_store.failed_queries", "{query}", "Queries that the server answered with an error.",
			func(s *s) int64 { return s.FailedQueries }),
		stats.Count("tollgate.token_store.notifications", "{notification}", "Notifications of changed tokens.",
			func(s *s) int64 { return s.Notifications }),
	)
}
