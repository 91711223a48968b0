package dbi

import (
	"sync/atomic"
	"time"
)

// Stats is a snapshot of a store's state and counters.
type Stats struct {
	// Up is false during an outage and after Close. Since is when the last outage
	// began or ended, and LastError is the cause of the current one.
	Up        bool
	Since     time.Time
	LastError string

	// Queued is the number of events that wait for a commit now.
	Queued int
	// Written, Spooled and Lost count the events by what became of them.
	Written, Spooled, Lost int64
	// Replayed counts the rows that were added from the spool, and Unreadable the
	// lines there that were not events.
	Replayed, Unreadable int64

	// SpoolFiles and SpoolBytes measure the spool directory, but for rejected/. They
	// include the files of queued events, and those of other processes.
	SpoolFiles int
	SpoolBytes int64
}

type counters struct {
	written, spooled, lost, replayed, unreadable atomic.Int64

	reported atomic.Int64 // calls of OnLost that have returned
}

// Stats returns the state and the counters. It lists the spool directory.
func (s *Store) Stats() Stats {
	cause, since, _ := s.outage.state()
	stats := Stats{
		Up:         cause == nil && s.life.Err() == nil,
		Since:      since,
		Queued:     s.queue.size(),
		Written:    s.counts.written.Load(),
		Spooled:    s.counts.spooled.Load(),
		Lost:       s.counts.lost.Load(),
		Replayed:   s.counts.replayed.Load(),
		Unreadable: s.counts.unreadable.Load(),
	}
	if cause != nil {
		stats.LastError = cause.text
	}
	if s.spool != nil {
		stats.SpoolFiles, stats.SpoolBytes, _ = s.spool.Backlog() // the replayer logs a directory that cannot be read
	}
	return stats
}

// throttle limits a log line to one a minute.
type throttle struct{ minute atomic.Int64 }

func (t *throttle) due() bool {
	now := time.Now().Unix() / 60
	return t.minute.Swap(now) != now
}
