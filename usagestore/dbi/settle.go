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
	if s.spool != nil && len(postponed) > 0 {
		// Copying them keeps a long outage in one file, not in one for each batch.
		spoolErr = s.spool.Append(lines(postponed))
		defer s.wakeReplay()
	}
	if spoolErr != nil && journal != nil { // which has them all, and a replay will report the refusals
		s.release(journal)
		s.markSpooled(append(postponed, refused...))
		return nil
	}
	if s.spool != nil && len(refused) > 0 {
		s.reject(lines(refused))
	}
	if journal != nil {
		if err := journal.Discard(); err != nil { // a replay will skip its lines
			s.config.Logger.Warn("usage spool: a finished file cannot be removed", "error", err)
		}
	}

	lost = refused
	if s.spool != nil && spoolErr == nil {
		s.markSpooled(postponed)
	} else {
		lost = append(lost, postponed...)
	}
	for _, r := range lost {
		if r.lost = r.failure.err(); spoolErr != nil {
			r.lost = fmt.Errorf("%w; and the spool failed: %w", r.lost, spoolErr)
		}
	}
	s.counts.lost.Add(int64(len(lost)))
	return lost
}

func (s *Store) markSpooled(records []*record) {
	for _, r := range records {
		r.spooled = true
	}
	s.counts.spooled.Add(int64(len(records)))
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
