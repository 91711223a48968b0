package pg

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// Stats is a snapshot of a store's state and counters.
type Stats struct {
	// Available is what [Store.Available] returns, and Since is when the store last
	// connected or lost its connection.
	Available bool
	Since     time.Time
	// LastError is why the store is not available, or else why lookups fail, or
	// else why it is not listening. Secrets are masked. It is empty if all is well.
	LastError string
	// Listening means that notifications arrive, so that rows are cached.
	Listening bool

	// Connects counts the attempts that succeeded, and FailedConnects the others.
	Connects, FailedConnects int64
	// Lookups counts the calls, and Queries the round trips that they shared.
	Lookups, Queries int64
	// FailedQueries counts the queries that the server answered with an error.
	FailedQueries int64
	// Overflows counts the lookups that found the queue full.
	Overflows int64
	// Notifications counts those on the channel.
	Notifications int64
}

type counters struct {
	connects, failedConnects, lookups, queries, failedQueries, notifications atomic.Int64
}

// health is what the store knows of its connections. Only the lease says whether
// it is available.
type health struct {
	mu        sync.Mutex
	since     time.Time
	connected bool
	// The causes of what is wrong, each empty if nothing is.
	down, failing, uncached string
}

func (h *health) setUp(uncached string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.since, h.connected = time.Now(), true
	h.down, h.failing, h.uncached = "", "", uncached
}

// setDown reports whether this is the first failure of an outage.
func (h *health) setDown(cause string) (first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.connected {
		h.since, h.connected = time.Now(), false
	}
	first = h.down == ""
	h.down = cause
	return first
}

// setFailing reports whether lookups have begun or ceased to fail.
func (h *health) setFailing(cause string) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed = (h.failing == "") != (cause == "")
	h.failing = cause
	return changed
}

// Stats returns the state and the counters.
func (s *Store) Stats() Stats {
	overflows, h := s.lookups.overflows(), &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	available := h.connected && s.Available()
	down := h.down
	if h.connected && !available {
		down = silenceError(s.config).Error()
	}
	return Stats{
		Available:      available,
		Since:          h.since,
		LastError:      cmp.Or(down, h.failing, h.uncached),
		Listening:      available && h.uncached == "",
		Connects:       s.counts.connects.Load(),
		FailedConnects: s.counts.failedConnects.Load(),
		Lookups:        s.counts.lookups.Load(),
		Queries:        s.counts.queries.Load(),
		FailedQueries:  s.counts.failedQueries.Load(),
		Overflows:      overflows,
		Notifications:  s.counts.notifications.Load(),
	}
}

// markUp makes the store available. uncached is why rows cannot be cached, if so.
func (s *Store) markUp(uncached string, leaseEnd time.Time) {
	s.counts.connects.Add(1)
	s.health.setUp(uncached)
	s.lease.extend(leaseEnd)
	s.Logger.Info("token store connected", "relation", s.config.Relation)
	if uncached != "" {
		s.Logger.Warn("token store: tokens are not cached", "cause", uncached)
	}
}

// reportQuery records the result of a query, and logs when lookups begin or cease to fail.
func (s *Store) reportQuery(err error) {
	if err == nil {
		if s.health.setFailing("") {
			s.Logger.Info("token store: lookups work again")
		}
		return
	}
	s.counts.failedQueries.Add(1)
	cause := s.source.Describe(err)
	if s.health.setFailing(cause) {
		s.Logger.Error("token store: lookups fail", "cause", cause)
	}
}
