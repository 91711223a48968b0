package dbi

import (
	"errors"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// Stats is a snapshot of a store's state and counters.
type Stats struct {
	// Up is false before the first connect, during an outage, while the database holds up
	// the replay, and after Close. A missing table or right is an outage.
	// Since is when the last outage began or ended.
	Up    bool
	Since time.Time
	// LastError is the cause of the current outage, or else ReplayError.
	LastError string
	// ReplayError is why the replay has left events behind, or empty.
	ReplayError string

	// Queued is the number of events that wait for a commit now. Held is the number that
	// wait in memory for the end of an outage.
	Queued, Held int
	// Written, Spooled and Lost count the events by what became of them.
	Written, Spooled, Lost int64
	// Replayed counts the rows that were added for spooled and held events, and
	// Unreadable the lines in the spool that were not events.
	Replayed, Unreadable int64

	// SpoolFiles and SpoolBytes measure the spool directory, but for rejected/. They include
	// the files of queued events and of requests under way, and those of other processes.
	SpoolFiles int
	SpoolBytes int64
}

// Stats returns the state and the counters. It lists the spool directory.
func (s *Store) Stats() Stats {
	state, live, replayed, size := s.breaker.State(), s.writer.Stats(), s.replayer.Stats(), s.backlog.Size()
	connected := s.schema.Prepared() && s.life.Err() == nil
	fault := s.schema.Fault()
	stats := Stats{
		Up:         connected && fault == nil && state.Cause == nil && !errors.Is(replayed.Stuck, usagestore.ErrUnavailable),
		Since:      state.Since,
		Queued:     live.Queued,
		Held:       size.Held,
		Written:    live.Written,
		Spooled:    live.Spooled,
		Lost:       live.Lost + replayed.Lost + s.lostAtClose.Load(),
		Replayed:   replayed.Replayed,
		Unreadable: replayed.Unreadable,
		SpoolFiles: size.Files,
		SpoolBytes: size.Bytes,
	}
	if fault != nil {
		stats.LastError = fault.Error()
	}
	if replayed.Stuck != nil {
		stats.ReplayError, stats.LastError = replayed.Stuck.Error(), replayed.Stuck.Error()
	}
	if state.Cause != nil {
		stats.LastError = state.Cause.Text
	}
	return stats
}
