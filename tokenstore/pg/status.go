package pg

import (
	"sync/atomic"
	"time"
)

// Stats is a snapshot of a store's state and counters.
type Stats struct {
	// Available is what [Store.Available] returns, and Since is when the store last
	// connected or lost its connection.
	Available bool
	Since     time.Time
	// LastError is why the store is not available, with secrets masked.
	LastError string
	// Listening means that notifications arrive, so that rows are cached.
	Listening bool

	// Connects counts the attempts that succeeded.
	Connects int64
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
	connects, lookups, queries, failedQueries, notifications atomic.Int64
}

// status changes only in the goroutine that runs the store.
type status struct {
	since     time.Time
	up        bool
	listening bool
	cause     string // of being down
}

// Stats returns the state and the counters.
func (s *Store) Stats() Stats {
	status, available := s.status.Load(), s.Available()
	return Stats{
		Available:     available,
		Since:         status.since,
		LastError:     status.cause,
		Listening:     available && status.listening,
		Connects:      s.counts.connects.Load(),
		Lookups:       s.counts.lookups.Load(),
		Queries:       s.counts.queries.Load(),
		FailedQueries: s.counts.failedQueries.Load(),
		Overflows:     s.lookups.overflows(),
		Notifications: s.counts.notifications.Load(),
	}
}

func (s *Store) reportUp(listening bool) {
	s.counts.connects.Add(1)
	s.status.Store(&status{since: time.Now(), up: true, listening: listening})
	s.Logger.Info("token store connected", "relation", s.config.Relation)
	if !listening {
		s.Logger.Warn("token store: notifications do not arrive, so tokens are not cached; " +
			"is there a pooler in transaction mode, such as PgBouncer?")
	}
}

// reportDown logs the first failure of an outage. Stats has the latest.
func (s *Store) reportDown(err error) {
	before := s.status.Load()
	now := status{since: before.since, cause: s.source.Describe(err)}
	if before.up {
		now.since = time.Now()
	}
	s.status.Store(&now)
	if before.cause == "" {
		s.Logger.Warn("token store unavailable", "cause", now.cause)
	}
}

func (s *Store) reportQuery(err error) {
	if err == nil {
		s.Logger.Info("token store: lookups work again")
		return
	}
	s.Logger.Error("token store: lookups fail", "cause", s.source.Describe(err))
}
