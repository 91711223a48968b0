package authorizer

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// Stats is a snapshot of an authorizer's counters.
type Stats struct {
	// CacheHits and CacheMisses count the tokens that were answered from the cache
	// and those that went to the store.
	CacheHits, CacheMisses int64
	// CacheSize is the number of tokens cached now.
	CacheSize int
	// Refusals counts by reason: no_token, several_tokens, unknown_token,
	// expired_token, store_unavailable, request_cancelled, other_model, no_model,
	// manifest, unknown_route, upgrade, background, other_account, hidden_usage,
	// unreadable_request, body_memory and inside_meter.
	Refusals map[string]int64
}

type counters struct {
	hits, misses *xsync.Counter // striped, as every core counts on every request
	refusals     [reasonCount]atomic.Int64
}

func newCounters() *counters {
	return &counters{hits: xsync.NewCounter(), misses: xsync.NewCounter()}
}

// Stats returns the counters.
func (a *Authorizer) Stats() Stats {
	stats := Stats{
		CacheHits:   a.counts.hits.Value(),
		CacheMisses: a.counts.misses.Value(),
		CacheSize:   a.cache.entries.Size(),
		Refusals:    make(map[string]int64, reasonCount),
	}
	for why := admitted + 1; why < reasonCount; why++ {
		stats.Refusals[reasons[why].name] = a.counts.refusals[why].Load()
	}
	return stats
}
