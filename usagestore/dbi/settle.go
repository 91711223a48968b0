package dbi

import (
	"fmt"

	"github.com/tollgate/tollgate/usagestore/spool"
)

// settle spools or gives up the records that were not written, and returns those
// that are lost. It ends their journal, if they have one.
func (s *Store) settle(records []*record, journal *spool.Journal) (lost []*record) {
	var postponed, refused []*record
	for _, r := range records {
		switch {
		case r.failure == nil:
		case r.failure.transient():
			postponed = append(postponed, r)
		default:
			refused = append(refused, r)
		}
	}

	var spoolErr error
	if s.spool != nil && len(refused) > 0 {
		s.reject(lines(refused))
	}
	if s.spool != nil && len(postponed) > 0 {
		// Copying them keeps a long outage in one file, not in one for each batch.
		spoolErr = s.spool.Append(lines(postponed))
		defer s.wakeReplay()
	}
	switch {
	case journal == nil:
	case spoolErr != nil:
		s.release(journal) // it has them all
		spoolErr = nil
	default:
		if err := journal.Discard(); err != nil { // a replay will skip its lines
			s.config.Logger.Warn("usage spool: a finished file cannot be removed", "error", err)
		}
	}

	for _, r := range records {
		switch {
		case r.failure == nil:
			continue
		case s.spool == nil || !r.failure.transient():
			r.lost = r.failure.err()
		case spoolErr != nil:
			r.lost = fmt.Errorf("%w; and the spool failed: %w", r.failure.err(), spoolErr)
		default:
			r.spooled = true
			s.counts.spooled.Add(1)
			continue
		}
		s.counts.lost.Add(1)
		lost = append(lost, r)
	}
	return lost
}

// reject keeps lines under rejected/ or, failing that, in the log. They must not
// hold up a replay, which may be what frees the disk.
func (s *Store) reject(text []byte) {
	if err := s.spool.Reject(text); err != nil {
		s.config.Logger.Error("usage spool: lines cannot be kept under rejected/", "error", err, "lines", string(text))
	}
}

func (s *Store) release(journal *spool.Journal) {
	if err := journal.Release(); err != nil {
		s.config.Logger.Error("usage spool: queued events may not survive a power failure", "error", err)
	}
}
