package limit

import "time"

// Stats is a snapshot of a limiter's state and counters.
type Stats struct {
	// Up is false until the ledger has first answered, during an outage, and after Close. Since is
	// when the last outage began or ended, and LastError the cause of the current one.
	Up        bool
	Since     time.Time
	LastError string

	// Limits is the number of limits, and Problems that of those with an unknown zone.
	Limits, Problems int
	// Leases is the number of limits of which this limiter has a share now. Holds counts the
	// admitted requests that are under way, and Waiting those that have no answer yet.
	Leases, Holds, Waiting int

	// Admitted counts the requests that were admitted, under a limit or none. FailedOpen counts
	// those of them that only [Config.FailOpen] let through.
	Admitted, FailedOpen int64
	Refused              Refusals
	// Waited counts the requests that waited for the ledger, whatever its answer.
	Waited int64
	// RoundTrips counts the exchanges with the ledger, those in the background included.
	RoundTrips int64
}

// Refusals counts the refused requests by their [Reason].
type Refusals struct {
	Spent, UsedUp, Busy, Unavailable, Unpriced, OtherModel int64
}

// Stats returns the state and the counters. It does no I/O.
func (l *Limiter) Stats() Stats { return l.book.snapshot() }

func (b *book) snapshot() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Up, stats.Since = b.rules.loaded && b.link.outage == nil && !b.closing, b.link.since
	if b.link.outage != nil {
		stats.LastError = b.link.outage.Error()
	}
	stats.Limits, stats.Problems, stats.Waiting = b.rules.limits, b.rules.problems, len(b.waiters)
	return stats
}

func (s *Stats) count(v verdict) {
	if v.refusal == nil {
		s.Admitted++
		return
	}
	switch v.refusal.Reason {
	case Spent:
		s.Refused.Spent++
	case UsedUp:
		s.Refused.UsedUp++
	case Busy:
		s.Refused.Busy++
	case Unavailable:
		s.Refused.Unavailable++
	case Unpriced:
		s.Refused.Unpriced++
	case OtherModel:
		s.Refused.OtherModel++
	}
}
