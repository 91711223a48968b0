// Package dbistats describes the Stats of the database usage store as metrics.
package dbistats

import (
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// UsageStore returns the metrics of a store.
//
// A store's Stats lists its spool directory. So that a slow disk holds no scrape up, only one
// listing runs at a time, and after a second the previous numbers are reported, marked as stale.
func UsageStore(store *dbi.Store) stats.Source {
	type s = snapshot
	r := &reader{stats: store.Stats}
	return stats.NewSource(store, func(*dbi.Store) snapshot { return r.read() },
		stats.State("tollgate.usage_store.up", "Whether the usage database takes events; 0 until it is first used.",
			func(s *s) bool { return s.Up }),
		stats.State("tollgate.usage_store.failing", "Whether the usage database has an outage, or the replay is stuck.",
			func(s *s) bool { return s.LastError != "" }),
		stats.State("tollgate.usage_store.stale", "Whether the spool directory was too slow to list, so that the store's numbers are old.",
			func(s *s) bool { return s.stale }),
		stats.Level("tollgate.usage_store.queued_events", "{event}", "Events that wait for a commit.",
			func(s *s) int { return s.Queued }),
		stats.Level("tollgate.usage_store.held_events", "{event}", "Events that wait in memory for the end of an outage.",
			func(s *s) int { return s.Held }),
		stats.Count("tollgate.usage_store.written_events", "{event}", "Events that went straight to the database.",
			func(s *s) int64 { return s.Written }),
		stats.Count("tollgate.usage_store.spooled_events", "{event}", "Events that went to the spool.",
			func(s *s) int64 { return s.Spooled }),
		stats.Count("tollgate.usage_store.replayed_events", "{event}", "Rows that were added for spooled and held events.",
			func(s *s) int64 { return s.Replayed }),
		stats.Count("tollgate.usage_store.lost_events", "{event}", "Events that reached neither the database nor the spool.",
			func(s *s) int64 { return s.Lost }),
		stats.Count("tollgate.usage_store.spool.unreadable_lines", "{line}", "Lines in the spool that were not events.",
			func(s *s) int64 { return s.Unreadable }),
		stats.Level("tollgate.usage_store.spool.files", "{file}", "Files in the spool directory, those of other processes included.",
			func(s *s) int { return s.SpoolFiles }),
		stats.Level("tollgate.usage_store.spool.size", stats.Bytes, "Size of the files in the spool directory.",
			func(s *s) int64 { return s.SpoolBytes }),
	)
}
