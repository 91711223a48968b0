package stats

import (
	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

// Authorizer returns the metrics of an authorizer.
func Authorizer(a *authorizer.Authorizer) Source {
	type s = authorizer.Stats
	return NewSource(a, (*authorizer.Authorizer).Stats,
		Count("tollgate.authorizer.cache.hits", "{lookup}", "Tokens that were answered from the cache.",
			func(s *s) int64 { return s.CacheHits }),
		Count("tollgate.authorizer.cache.misses", "{lookup}", "Tokens that were looked up in the store.",
			func(s *s) int64 { return s.CacheMisses }),
		Level("tollgate.authorizer.cache.entries", "{entry}", "Tokens in the cache.",
			func(s *s) int { return s.CacheSize }),
		CountBy("reason", "tollgate.authorizer.refusals", "{request}", "Requests that the authorizer refused.",
			func(s *s) map[string]int64 { return s.Refusals }),
	)
}

// Meter returns the metrics of a meter.
func Meter(m *meter.Meter) Source {
	type s = meter.Stats
	return NewSource(m, (*meter.Meter).Stats,
		Count("tollgate.meter.events", "{event}", "Metered requests that have ended.",
			func(s *s) int64 { return s.Events }),
		Count("tollgate.meter.lost_events", "{event}", "Events that the store failed to take.",
			func(s *s) int64 { return s.Lost }),
		Count("tollgate.meter.estimated_events", "{event}", "Events whose token counts are estimates.",
			func(s *s) int64 { return s.Estimated }),
		Count("tollgate.meter.unpriced_events", "{event}", "Events in which a model has no price.",
			func(s *s) int64 { return s.Unpriced }),
		Count("tollgate.meter.unattributed_events", "{event}", "Events without a key id, for which nobody is billed.",
			func(s *s) int64 { return s.WithoutKeyID }),
		Level("tollgate.meter.active_requests", "{request}", "Metered requests under way.",
			func(s *s) int { return s.Running }),
		Count("tollgate.meter.refused_requests", "{request}", "Requests refused for a shutdown, a full store, or too many abandoned ones.",
			func(s *s) int64 { return s.Refused }),
		Count("tollgate.meter.limited_requests", "{request}", "Requests that the limiter did not admit.",
			func(s *s) int64 { return s.Limited }),
	)
}

// Limiter returns the metrics of a limiter.
func Limiter(l *limit.Limiter) Source {
	type s = limit.Stats
	return NewSource(l, (*limit.Limiter).Stats,
		State("tollgate.limiter.ledger.up", "Whether the ledger answers; 0 until it is first asked.",
			func(s *s) bool { return s.Up }),
		State("tollgate.limiter.ledger.failing", "Whether the ledger has been asked, and cannot be reached.",
			func(s *s) bool { return s.LastError != "" }),
		Count("tollgate.limiter.ledger.round_trips", "{exchange}", "Exchanges with the ledger, those in the background included.",
			func(s *s) int64 { return s.RoundTrips }),
		Level("tollgate.limiter.limits", "{limit}", "Limits that the limiter knows.",
			func(s *s) int { return s.Limits }),
		Level("tollgate.limiter.faulty_limits", "{limit}", "Limits whose status names a problem.",
			func(s *s) int { return s.Problems }),
		Level("tollgate.limiter.leases", "{lease}", "Limits of which this process has a share.",
			func(s *s) int { return s.Leases }),
		Level("tollgate.limiter.holds", "{request}", "Requests under way that hold a part of a limit.",
			func(s *s) int { return s.Holds }),
		Level("tollgate.limiter.waiting_requests", "{request}", "Requests that wait for admission.",
			func(s *s) int { return s.Waiting }),
		Count("tollgate.limiter.admissions", "{request}", "Requests that were admitted.",
			func(s *s) int64 { return s.Admitted }),
		Count("tollgate.limiter.unchecked_admissions", "{request}", "Requests that only FailOpen let through.",
			func(s *s) int64 { return s.FailedOpen }),
		Count("tollgate.limiter.waits", "{request}", "Requests that waited for the ledger.",
			func(s *s) int64 { return s.Waited }),
		CountBy("reason", "tollgate.limiter.refusals", "{request}", "Requests that the limiter refused.",
			func(s *s) map[string]int64 {
				return map[string]int64{
					string(limit.Spent):       s.Refused.Spent,
					string(limit.UsedUp):      s.Refused.UsedUp,
					string(limit.Busy):        s.Refused.Busy,
					string(limit.Unavailable): s.Refused.Unavailable,
					string(limit.Unpriced):    s.Refused.Unpriced,
					string(limit.OtherModel):  s.Refused.OtherModel,
				}
			}),
	)
}

// JSONLog returns the metrics of a usage store in JSON files.
func JSONLog(store *jsonlog.Store) Source {
	type s = jsonlog.Stats
	return NewSource(store, (*jsonlog.Store).Stats,
		Count("tollgate.json_log.written_events", "{event}", "Events that were written to the log.",
			func(s *s) int64 { return s.Written }),
		Count("tollgate.json_log.lost_events", "{event}", "Events that could not be written to the log.",
			func(s *s) int64 { return s.Failed }),
		Level("tollgate.json_log.readable_events", "{event}", "Events that the last whole read found.",
			func(s *s) int64 { return s.Readable }),
		Level("tollgate.json_log.unreadable_entries", "{entry}", "Lines or files that the last whole read had to skip.",
			func(s *s) int64 { return s.Unreadable }),
	)
}
